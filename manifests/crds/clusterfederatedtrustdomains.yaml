# The API of SPIRE's controller manager 0.6.6 (github.com/spiffe/spire-controller-manager).
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterfederatedtrustdomains.spire.spiffe.io
spec:
  group: spire.spiffe.io
  scope: Cluster
  names:
    kind: ClusterFederatedTrustDomain
    listKind: ClusterFederatedTrustDomainList
    plural: clusterfederatedtrustdomains
    singular: clusterfederatedtrustdomain
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Trust Domain
      type: string
      jsonPath: .spec.trustDomain
    - name: Endpoint URL
      type: string
      jsonPath: .spec.bundleEndpointURL
    schema:
      openAPIV3Schema:
        description: Makes the SPIRE server trust a foreign trust domain and keep its bundle fresh.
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
            description: The foreign trust domain, and where its bundle is published.
            type: object
            required:
            - bundleEndpointProfile
            - bundleEndpointURL
            - trustDomain
            properties:
              trustDomain:
                description: Its name, such as example.org.
                type: string
                pattern: '[a-z0-9._-]{1,255}'
              bundleEndpointURL:
                description: 'Where to fetch its bundle: https, with no credentials in the URL.'
                type: string
              bundleEndpointProfile:
                description: How to authenticate that endpoint.
                type: object
                required:
                - type
                properties:
                  type:
                    description: By an SVID, or by the Web PKI.
                    type: string
                    enum:
                    - https_spiffe
                    - https_web
                  endpointSPIFFEID:
                    description: 'For https_spiffe: the identity that the endpoint must present.'
                    type: string
              trustDomainBundle:
                description: A first bundle, to use until one has been fetched.
                type: string
              className:
                description: Only a controller manager of this class acts on the object.
                type: string
          status:
            description: Has no fields.
            type: object
