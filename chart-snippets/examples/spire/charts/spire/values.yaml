standIn:
  image: localhost/standin:test
  # Seconds before the server mints its certificate and answers.
  delay: 0
  failurePolicy: Fail
  # Adds a pod that, like the OIDC discovery provider, is ready only once its ClusterSPIFFEID exists.
  oidcProvider: false
