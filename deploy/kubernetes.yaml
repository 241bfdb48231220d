# A Dask cluster, and a nightly run on it. Set the image and the s3:// locations, and create the secret
# `tagmine-storage` with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_DEFAULT_REGION and perhaps AWS_ENDPOINT_URL.
# Keep the CPU limits: without one, tagmine starts a thread for every core of the node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: tagmine-scheduler}
spec:
  selector: {matchLabels: {app: tagmine, role: scheduler}}
  template:
    metadata: {labels: {app: tagmine, role: scheduler}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: scheduler
          image: tagmine:0.1.0
          command: [dask, scheduler, --no-dashboard]
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: "1"}}
---
apiVersion: v1
kind: Service
metadata: {name: tagmine-scheduler}
spec:
  selector: {app: tagmine, role: scheduler}
  ports: [{port: 8786}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tagmine-worker}
spec:
  replicas: 4
  selector: {matchLabels: {app: tagmine, role: worker}}
  template:
    metadata: {labels: {app: tagmine, role: worker}}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: worker
          image: tagmine:0.1.0
          # One process with a thread for each core: the threads share the model and the reference.
          # Dask must not pause a worker over memory that it cannot free.
          command: [dask, worker, "tcp://tagmine-scheduler:8786", --nthreads=4, --memory-limit=0, --no-dashboard]
          envFrom: [{secretRef: {name: tagmine-storage}}]
          resources: {requests: {cpu: "4", memory: 8Gi}, limits: {cpu: "4", memory: 8Gi}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: tagmine}
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2  # a retry carries on where the last try stopped
      template:
        metadata: {labels: {app: tagmine, role: driver}}
        spec:
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers:
            - name: driver
              image: tagmine:0.1.0
              command: [tagmine]
              args:
                - run
                - s3://your-bucket/manifests/
                - --out=s3://your-bucket/tagmine
                - --runner=DaskRunner
                - --dask_client_address=tcp://tagmine-scheduler:8786
                - --workers=16
                - --memory-gb=4
              envFrom: [{secretRef: {name: tagmine-storage}}]
              resources: {requests: {cpu: 500m, memory: 2Gi}, limits: {cpu: "2"}}
---
# Dask runs any code that reaches its ports, so only these pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: tagmine}
spec:
  podSelector: {matchLabels: {app: tagmine}}
  policyTypes: [Ingress]
  ingress: [{from: [{podSelector: {matchLabels: {app: tagmine}}}]}]
