repo:
  namespace: shmbroker
  api: v2.0
