apiVersion: 1
providers:
  - name: densewatch
    folder: densewatch
    type: file
    options:
      path: /var/lib/grafana/dashboards
