# The defaults and the validation of built-in kinds.
- {send: POST $core/secrets, body: {metadata: {name: s}, data: {a: YQ==, b: YQ==}, stringData: {b: text}}, code: 201}
- {send: GET $core/secrets, code: 200}
- {send: PATCH $core/secrets/s, body: {data: {a: "%%"}}, code: 422, only: [/reason]}
- {send: PATCH $core/secrets/s, body: {stringData: {"a b": c}}, code: 422}
- {send: PATCH $core/secrets/s, body: {stringData: {a: $large, b: $large}}, code: 422}
- {send: PATCH $core/secrets/s, body: {type: other}, code: 422}
- {send: PATCH $core/secrets/s, body: {metadata: {finalizers: [plain]}}, code: 422}
- {send: "PATCH $core/secrets/s?fieldValidation=Strict", body: {spec: {}}, code: 422}
- {send: PATCH $core/secrets/s, body: {immutable: true}, code: 200}
- {send: PATCH $core/secrets/s, body: {stringData: {a: other}}, code: 422, message: true}
- {send: PATCH $core/secrets/s, body: {metadata: {labels: {a: b}}}, code: 200}
- {send: POST $core/secrets, body: {metadata: {name: pull}, type: kubernetes.io/dockerconfigjson}, code: 422}
- {send: POST $core/configmaps, body: {metadata: {name: c}, data: {}, binaryData: {a: YQ==}}, code: 201}
- {send: PATCH $core/configmaps/c, body: {data: {a: b}}, code: 422}
- {send: PATCH $core/configmaps/c, body: {data: {b: $large, c: $large}}, code: 422}

- send: POST $core/events
  body: {metadata: {name: e.1}, involvedObject: {kind: Widget, name: a, namespace: tenant}, reason: Made, count: 1}
  code: 201
- {send: POST $core/events, body: {metadata: {name: e.2}, involvedObject: {kind: Node, name: a}}, code: 422}

- send: POST /api/v1/nodes
  body: {metadata: {name: node}, status: {addresses: [{type: InternalIP, address: 192.0.2.1}]}}
  code: 201
  only: &node [/metadata, /spec, /status/addresses]
- {send: PATCH /api/v1/nodes/node, body: {spec: {providerID: "a://b", taints: []}, status: {addresses: null}}, code: 200, only: *node}
- {send: PATCH /api/v1/nodes/node, body: {spec: {providerID: "a://c"}}, code: 422, message: true}
- {send: PATCH /api/v1/nodes/node, body: {spec: {taints: [{key: a, effect: NoSchedule}, {key: a, effect: NoSchedule}]}}, code: 422}
- {send: PATCH /api/v1/nodes/node/status, body: {metadata: {labels: {a: b}}, spec: {unschedulable: true}, status: {addresses: null}}, code: 200, only: *node}

- send: POST /apis/coordination.k8s.io/v1/namespaces/tenant/leases
  body: {metadata: {name: lease}, spec: {holderIdentity: "", renewTime: "2020-01-01T00:00:00.123456Z"}}
  code: 201
- {send: PATCH /apis/coordination.k8s.io/v1/namespaces/tenant/leases/lease, body: {spec: {leaseDurationSeconds: 0}}, code: 422}
