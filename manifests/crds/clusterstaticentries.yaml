# The API of SPIRE's controller manager 0.6.6 (github.com/spiffe/spire-controller-manager).
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterstaticentries.spire.spiffe.io
spec:
  group: spire.spiffe.io
  scope: Cluster
  names:
    kind: ClusterStaticEntry
    listKind: ClusterStaticEntryList
    plural: clusterstaticentries
    singular: clusterstaticentry
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: One SPIRE registration entry, written out in full.
        type: object
        required:
        - metadata
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The entry.
            type: object
            required:
            - parentID
            - selectors
            - spiffeID
            properties:
              spiffeID:
                description: The identity to issue.
                type: string
              parentID:
                description: The agent or node alias that may hand it out.
                type: string
              selectors:
                description: The type:value selectors that a workload must all match.
                type: array
                items:
                  type: string
              dnsNames:
                description: DNS names for the X.509 SVID.
                type: array
                items:
                  type: string
              x509SVIDTTL:
                description: The longest life of an X.509 SVID, as a Go duration.
                type: string
              jwtSVIDTTL:
                description: The longest life of a JWT SVID, as a Go duration.
                type: string
              storeSVID:
                description: Sends the SVID to the agent's SVID store instead of the Workload API.
                type: boolean
              admin:
                description: Lets the holder call the SPIRE server's administrative APIs.
                type: boolean
              className:
                description: Only a controller manager of this class acts on the object.
                type: string
              downstream:
                description: Lets the holder act as a nested SPIRE server and obtain a signing certificate.
                type: boolean
              federatesWith:
                description: Foreign trust domains whose bundles the workload receives.
                type: array
                items:
                  type: string
              hint:
                description: Helps a workload with several identities to choose one.
                type: string
          status:
            description: Written by the controller manager.
            type: object
            required:
            - masked
            - rendered
            - set
            properties:
              rendered:
                description: The spec gave a valid entry.
                type: boolean
              masked:
                description: Another object's identical entry overrides it.
                type: boolean
              set:
                description: The SPIRE server has it.
                type: boolean
