apiVersion: v1
kind: Service
metadata:
  name: densewatch
spec:
  # A worker that stops on purpose makes its whole pod unready, which would hide the page that says why.
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 8080
      targetPort: http
---
# Names every pod, ready or not, so that Prometheus can scrape each sidecar.
apiVersion: v1
kind: Service
metadata:
  name: densewatch-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 8080
      targetPort: http
