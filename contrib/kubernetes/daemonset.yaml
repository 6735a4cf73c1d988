---
# Runs the governor on every node, and keeps the pods' IO weights in force. See docs/containers.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: isobench
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: isobench
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: isobench
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: isobench
subjects:
  - kind: ServiceAccount
    name: isobench
    namespace: kube-system
---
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
      serviceAccountName: isobench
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
        - name: node
          # Yours, built from the Containerfile beside this.
          image: example.com/isobench:0.1.0
          args:
            - --adapt
            # With the ConfigMap, this gives each disk its entry: to start from, or without --adapt to keep.
            # - --database=/database/index.json
            - --listen=0.0.0.0:9734
            - --api=http://127.0.0.1:8001
            - --node-name=$(NODE_NAME)
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9734
          # The port opens only once the disks are set up, so a bad database halts a rollout.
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
            - name: devices
              mountPath: /sys/devices
            - name: pods
              mountPath: /var/log/pods
              readOnly: true
            - name: database
              mountPath: /database
              readOnly: true
            - name: journal
              mountPath: /var/lib
            - name: journal
              mountPath: /run
              subPath: run
        # Reads the API for the container above, with the pod's credentials. It listens only within the pod.
        - name: proxy
          image: example.com/isobench:0.1.0
          command: [/usr/local/bin/kubectl, proxy, --port=8001]
          securityContext:
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          resources:
            requests:
              cpu: 5m
              memory: 32Mi
            limits:
              memory: 128Mi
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
        # Has the limits of each disk's queue.
        - name: devices
          hostPath:
            path: /sys/devices
            type: Directory
        # The names of its folders say which pod has which cgroup. No log is read.
        - name: pods
          hostPath:
            path: /var/log/pods
            type: Directory
        - name: database
          configMap:
            name: isobench-database
            optional: true
        # What to put back, and what the governor has learned. It outlives the pod and goes at a reboot, as the settings do.
        - name: journal
          hostPath:
            path: /run/isobench-kubernetes
            type: DirectoryOrCreate
