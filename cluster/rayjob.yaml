# A sweep on a Ray cluster of its own, for KubeRay 1.6 or newer.
# It needs the images of docker/Dockerfile and a volume claim named helm-rllib-results (docs/deployment.md).
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: helm-rllib-sweep
spec:
  # Two shells parse this line before bash does: keep variables and further quotes out of it.
  entrypoint: >-
    bash -c 'if test -f /results/sweep/sweep.json; then exec helm-rllib resume /results/sweep;
    else exec helm-rllib sweep /app/tune/sweeps/default.yaml --out /results/sweep; fi'
  backoffLimit: 2  # each retry gets a new cluster, and resumes
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token  # KubeRay makes a Secret, and hands its token to the pods
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"  # keeps trials away from the driver
        disable-usage-stats: "true"
      template:
        spec:
          restartPolicy: Never
          securityContext: &non-root
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            fsGroup: 1000
          containers:
            - name: ray-head
              image: &cpu-image helm-rllib:cpu
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results  # only the driver writes results, so ReadWriteOnce is enough
              persistentVolumeClaim: {claimName: helm-rllib-results}
    workerGroupSpecs:
      - groupName: runners
        replicas: 1
        minReplicas: 1
        maxReplicas: 8
        rayStartParams:
          disable-usage-stats: "true"
        template:
          spec:
            restartPolicy: Never
            securityContext: *non-root
            containers:
              - name: ray-worker
                image: *cpu-image
                resources:
                  limits: {cpu: "8", memory: 16Gi}
      - groupName: pool
        replicas: 1
        minReplicas: 1  # `resources.device: auto` sees only the GPUs that are up at the start
        maxReplicas: 2
        rayStartParams:
          num-cpus: "0"  # pool replicas take no CPU, and trials stay on the runners
          disable-usage-stats: "true"
        template: &gpu-pod
          spec:
            restartPolicy: Never
            securityContext: *non-root
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: helm-rllib:cuda
                resources:
                  limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}
      - groupName: learners  # with resources.gpus_per_learner, a learner needs a CPU and a GPU on one node
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams:
          disable-usage-stats: "true"
        template: *gpu-pod
