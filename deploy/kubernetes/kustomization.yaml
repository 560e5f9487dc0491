# A base to overlay with your image, brokers and tokens: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [statefulset.yaml, services.yaml]

labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: densewatch

configMapGenerator:
  - name: densewatch
    literals:
      - DENSEWATCH_BROKERS=kafka:9092
      - DENSEWATCH_TOPIC=flows
      - DENSEWATCH_GROUP=densewatch

# Empty on purpose: the API refuses to start until an overlay gives it tokens.
secretGenerator:
  - name: densewatch-tokens
    literals: [read_token=, write_token=]
