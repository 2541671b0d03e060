# The kinds that plugins/examples describe, from which a new project's first CRDs come.
- group: infrastructure.cluster.x-k8s.io
  version: v1alpha1
  kind: ExampleMachine
  resource: examplemachines
  role: infra-machine
  template: immutable
  schema:
    description: A virtual machine.
    type: object
    required: [spec]
    properties:
      spec:
        description: A virtual machine.
        type: object
        required: [image, credentials]
        properties:
          image: {description: The disk image to boot., type: string}
          cpus: {description: How many processors it has., type: integer, format: int32, minimum: 1, default: 2}
          credentials: &credentials
            description: A Secret with the keys `url` and `token`.
            type: object
            required: [name]
            properties:
              name: {description: The Secret's name., type: string}
              namespace: {description: "The Secret's namespace, if not that of this object.", type: string}
      status: {description: What the provider has seen., type: object, properties: {}}

- group: infrastructure.cluster.x-k8s.io
  version: v1alpha1
  kind: ExampleCluster
  resource: exampleclusters
  role: infra-cluster
  schema:
    description: A load balancer for a cluster's API servers.
    type: object
    required: [spec]
    properties:
      spec:
        description: A load balancer for a cluster's API servers.
        type: object
        required: [credentials]
        properties:
          credentials: *credentials
      status:
        description: What the provider has seen.
        type: object
        properties:
          failureDomains:
            description: Where this cluster's machines can go.
            type: array
            items:
              description: A place where machines can go.
              type: object
              required: [name]
              properties:
                name: {description: What a Machine puts in `spec.failureDomain` to go there., type: string}
                controlPlane: {description: Whether control-plane machines may go there., type: boolean}
                attributes:
                  description: Anything else that the provider wants to say about it.
                  type: object
                  additionalProperties: {type: string}
