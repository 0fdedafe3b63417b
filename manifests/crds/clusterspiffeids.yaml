# The API of SPIRE's controller manager 0.6.6 (github.com/spiffe/spire-controller-manager).
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterspiffeids.spire.spiffe.io
spec:
  group: spire.spiffe.io
  scope: Cluster
  names:
    kind: ClusterSPIFFEID
    listKind: ClusterSPIFFEIDList
    plural: clusterspiffeids
    singular: clusterspiffeid
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: Gives a SPIFFE identity to each pod that it selects.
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
            description: Which pods, and what identity. Templates are Go templates over .TrustDomain, .ClusterName,
              .ClusterDomain, .PodMeta, .PodSpec, .NodeMeta and .NodeSpec.
            type: object
            required:
            - spiffeIDTemplate
            properties:
              spiffeIDTemplate:
                description: Renders each pod's SPIFFE ID.
                type: string
              namespaceSelector:
                description: Limits it to pods in matching namespaces.
                type: object
                x-kubernetes-map-type: atomic
                properties:
                  matchExpressions:
                    description: Tests that must all hold.
                    type: array
                    x-kubernetes-list-type: atomic
                    items:
                      description: A test of one label.
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: What In and NotIn compare with.
                          type: array
                          items:
                            type: string
                          x-kubernetes-list-type: atomic
                  matchLabels:
                    description: Labels that must all be present with these values.
                    type: object
                    additionalProperties:
                      type: string
              podSelector:
                description: Limits it to matching pods.
                type: object
                x-kubernetes-map-type: atomic
                properties:
                  matchExpressions:
                    description: Tests that must all hold.
                    type: array
                    x-kubernetes-list-type: atomic
                    items:
                      description: A test of one label.
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          description: The label to test.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: What In and NotIn compare with.
                          type: array
                          items:
                            type: string
                          x-kubernetes-list-type: atomic
                  matchLabels:
                    description: Labels that must all be present with these values.
                    type: object
                    additionalProperties:
                      type: string
              fallback:
                description: Applies only to pods that no ordinary ClusterSPIFFEID selects.
                type: boolean
              dnsNameTemplates:
                description: Each renders one more DNS name for the X.509 SVID.
                type: array
                items:
                  type: string
              autoPopulateDNSNames:
                description: Adds the DNS names of the pod's Services.
                type: boolean
              workloadSelectorTemplates:
                description: Each renders one more type:value selector that the workload must match.
                type: array
                items:
                  type: string
              ttl:
                description: The longest life of an X.509 SVID, as a Go duration.
                type: string
              jwtTtl:
                description: The longest life of a JWT SVID, as a Go duration.
                type: string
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
            properties:
              stats:
                description: Counts from its latest pass.
                type: object
                properties:
                  namespacesSelected:
                    description: Namespaces that matched.
                    type: integer
                  namespacesIgnored:
                    description: Matching namespaces that it is configured to skip.
                    type: integer
                  podsSelected:
                    description: Pods that matched.
                    type: integer
                  podEntryRenderFailures:
                    description: Pods for which a template gave no valid entry.
                    type: integer
                  entriesMasked:
                    description: Entries that another object's identical entry overrides.
                    type: integer
                  entriesToSet:
                    description: Entries that the SPIRE server should have.
                    type: integer
                  entryFailures:
                    description: Entries that the SPIRE server did not accept.
                    type: integer
