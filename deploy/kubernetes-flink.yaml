# A Flink session cluster, and a nightly run on it. Set the image and the s3:// locations, and create the secret
# `tagmine-storage` with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_DEFAULT_REGION and perhaps AWS_ENDPOINT_URL. Then:
#   kubectl create configmap tagmine-flink --from-file=deploy/flink-config.yaml --from-file=deploy/flink.toml
# Keep the CPU limits: without one, tagmine starts a thread for every core of the node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: flink-jobmanager}
spec:
  strategy: {type: Recreate}  # there must never be two
  selector: {matchLabels: {app: tagmine-flink, role: jobmanager}}
  template:
    metadata: {labels: {app: tagmine-flink, role: jobmanager}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 9999}  # the Flink image's own user
      volumes: [{name: settings, configMap: {name: tagmine-flink}}]
      containers:
        - name: jobmanager
          image: flink:2.1.3-java17
          command: [/opt/flink/bin/jobmanager.sh, start-foreground]
          volumeMounts: [{name: settings, subPath: flink-config.yaml, mountPath: /opt/flink/conf/config.yaml}]
          resources: {requests: {cpu: 500m, memory: 2Gi}, limits: {cpu: "2", memory: 2Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: flink-jobmanager}
spec:
  selector: {app: tagmine-flink, role: jobmanager}
  ports: [{name: rpc, port: 6123}, {name: blob, port: 6124}, {name: rest, port: 8081}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: flink-taskmanager}
spec:
  replicas: 4
  selector: {matchLabels: {app: tagmine-flink, role: taskmanager}}
  template:
    metadata: {labels: {app: tagmine-flink, role: taskmanager}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 9999}
      volumes: [{name: settings, configMap: {name: tagmine-flink}}]
      containers:
        - name: taskmanager
          image: flink:2.1.3-java17
          command: [/opt/flink/bin/taskmanager.sh, start-foreground, -D, taskmanager.host=$(POD_IP)]
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          volumeMounts: [{name: settings, subPath: flink-config.yaml, mountPath: /opt/flink/conf/config.yaml}]
          resources: {requests: {cpu: 250m, memory: 2560Mi}, limits: {cpu: "2", memory: 2560Mi}}
        # It starts one Python process a job, with a thread for each slot: they share the model and the reference.
        - name: worker-pool
          image: tagmine:0.1.0
          command: [python, -m, apache_beam.runners.worker.worker_pool_main, --service_port=50000]
          envFrom: [{secretRef: {name: tagmine-storage}}]
          resources: {requests: {cpu: "4", memory: 8Gi}, limits: {cpu: "4", memory: 8Gi}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: tagmine-flink}
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2  # a retry carries on where the last try stopped
      template:
        metadata: {labels: {app: tagmine-flink, role: driver}}
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          volumes: [{name: settings, configMap: {name: tagmine-flink}}]
          containers:
            - name: driver
              image: tagmine:0.1.0
              command: [tagmine]
              args:
                - run
                - s3://your-bucket/manifests/
                - --out=s3://your-bucket/tagmine
                - --config=/etc/tagmine/flink.toml
                - --memory-gb=4
              envFrom: [{secretRef: {name: tagmine-storage}}]
              volumeMounts: [{name: settings, mountPath: /etc/tagmine}]
              resources: {requests: {cpu: 500m, memory: 2Gi}, limits: {cpu: "2"}}
---
# Flink and the worker pools run any code that reaches their ports, so only these pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tagmine-flink}
spec:
  podSelector: {matchLabels: {app: tagmine-flink}}
  policyTypes: [Ingress]
  ingress: [{from: [{podSelector: {matchLabels: {app: tagmine-flink}}}]}]
