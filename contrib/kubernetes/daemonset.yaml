---
# Keeps a drive database's iocost parameters, and pods' IO weights, in force on every node. See docs/kubernetes.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: isobench
  namespace: kube-system
  labels:
    app.kubernetes.io/name: isobench
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: isobench
  template:
    metadata:
      labels:
        app.kubernetes.io/name: isobench
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9734"
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
        # That of the binary in your image.
        kubernetes.io/arch: amd64
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # Label a node isobench=off before measuring it.
              - matchExpressions:
                  - key: isobench
                    operator: NotIn
                    values: ["off"]
      containers:
        - name: apply
          # Yours, built from the Containerfile beside this.
          image: example.com/isobench:0.1.0
          args: ["30", --database, /database/index.json, --pod-weights]
          env:
            - name: ISOBENCH_LISTEN
              value: 0.0.0.0:9734
            - name: ISOBENCH_DATABASE
              value: /database/index.json
          ports:
            - name: metrics
              containerPort: 9734
          # The port opens only after an apply has succeeded, so a bad database halts a rollout.
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
            timeoutSeconds: 5
          securityContext:
            # Root owns io.cost.model and io.cost.qos, and needs no capability to write them.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            # SELinux lets no other type of container write to the node's cgroups.
            seLinuxOptions:
              type: spc_t
            seccompProfile:
              type: RuntimeDefault
          resources:
            requests:
              cpu: 5m
              memory: 16Mi
            limits:
              memory: 64Mi
          volumeMounts:
            - name: cgroups
              mountPath: /sys/fs/cgroup
            - name: statistics
              mountPath: /sys/module/blk_cgroup/parameters
            - name: database
              mountPath: /database
              readOnly: true
            - name: journal
              mountPath: /var/lib
      volumes:
        # iocost is set in the node's root cgroup, which a container does not otherwise see.
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        # Has the switch that shows how long each cgroup waits.
        - name: statistics
          hostPath:
            path: /sys/module/blk_cgroup/parameters
            type: Directory
        - name: database
          configMap:
            name: isobench-database
        # What to put back. It outlives the pod and goes at a reboot, as the settings do.
        - name: journal
          hostPath:
            path: /run/isobench-kubernetes
            type: DirectoryOrCreate
