# A Ray cluster whose GPU workers scale from none. infra/README.md lists what it needs.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: tapetum
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
  authOptions:
    mode: token
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"
    template:
      spec:
        restartPolicy: Never
        shareProcessNamespace: true
        securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
        containers:
          - name: ray-head
            image: tapetum:cuda
            resources:
              requests: {cpu: "1", memory: 4Gi}
              limits: {cpu: "2", memory: 4Gi}
            volumeMounts:
              - &sockets {name: ray, mountPath: /tmp/ray}
          # A Ray driver must be on a Ray node, so the Prefect worker shares the head's pod.
          - name: prefect-worker
            image: tapetum:cuda
            command: [bash, -c, "while true; do prefect worker start --pool tapetum --type process; sleep 5; done"]
            envFrom:
              - secretRef: {name: tapetum-settings}
            env:
              - {name: RAY_ADDRESS, value: "127.0.0.1:6379"}
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: tapetum, key: auth_token}
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "8", memory: 16Gi}
            volumeMounts: [*sockets]
        volumes:
          - {name: ray, emptyDir: {}}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          securityContext: *user
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: tapetum:cuda
              resources:
                requests: {cpu: "14", memory: 48Gi, nvidia.com/gpu: 1, ephemeral-storage: 100Gi}
                limits: {cpu: "14", memory: 48Gi, nvidia.com/gpu: 1}
    # For SLAM, which needs no GPU.
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          securityContext: *user
          containers:
            - name: ray-worker
              image: tapetum:cuda
              resources:
                requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 50Gi}
                limits: {cpu: "4", memory: 16Gi}
