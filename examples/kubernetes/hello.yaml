# Four ranks as an indexed job. Build the Dockerfile beside this file, push it and name it below, then:
#
#   kubectl create secret generic ringwire-hello --from-literal=secret="$(openssl rand -hex 32)"
#   kubectl apply -f examples/kubernetes/hello.yaml
#   kubectl logs -f -l job-name=hello

# Gives each pod a name in DNS: hello-0.hello is rank 0.
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: hello
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hello
spec:
  completionMode: Indexed # A pod's rank is its JOB_COMPLETION_INDEX.
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      subdomain: hello
      restartPolicy: Never
      containers:
        - name: rank
          image: ringwire-hello
          imagePullPolicy: IfNotPresent
          env:
            - name: WORLD_SIZE
              value: '4'
            - name: MASTER_ADDR
              value: hello-0.hello
            - name: MASTER_PORT
              value: '29500'
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: RINGWIRE_SECRET
              valueFrom:
                secretKeyRef:
                  name: ringwire-hello
                  key: secret
