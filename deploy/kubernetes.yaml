# Replicas of the image of deploy/Dockerfile, with one GPU each. Before `kubectl apply`, put your
# registry in `image`, and the model repository in a claim named saker-models that many nodes can read.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: saker
spec:
  selector:
    matchLabels: {app: saker}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: saker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      automountServiceAccountToken: false
      # The pause below, and the 30 s that Triton gives the requests under way.
      terminationGracePeriodSeconds: 60
      containers:
        - name: triton
          image: registry.example.com/saker-triton:0.1.0
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
          # Triton opens its ports once the models are tuned, for which this allows ten minutes.
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # It goes on serving until the Service has stopped sending it requests.
            preStop:
              exec: {command: [sleep, "15"]}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: cache, mountPath: /cache}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: saker-models, readOnly: true}
        - name: cache
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: saker
spec:
  selector: {app: saker}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# A Prometheus adapter must offer Triton's gauge of waiting requests as a metric of the pods.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: saker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: saker}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Pods
      pods:
        metric: {name: nv_inference_pending_request_count}
        target: {type: AverageValue, averageValue: "16"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: saker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: saker}
