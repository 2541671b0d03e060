# Pruning, defaulting and validation of custom resources.
- send: POST $crds
  code: 201
  only: [/spec/names, /spec/conversion, /metadata/generation, /status/storedVersions]
  body:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.example.com}
    spec:
      group: example.com
      scope: Namespaced
      names: {kind: Widget, plural: widgets, shortNames: [wd]}
      versions:
        - name: v1beta1
          served: true
          storage: false
          schema:
            openAPIV3Schema:
              type: object
              properties:
                spec:
                  type: object
                  properties: {note: {type: string}, legacy: {type: string}}
                status: {type: object, properties: {phase: {type: string}}}
        - {name: v2alpha1, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}
        - name: v1
          served: true
          storage: true
          subresources: {status: {}}
          schema:
            openAPIV3Schema:
              type: object
              properties:
                status:
                  type: object
                  properties: {phase: {type: string, enum: [Up, Down]}}
                spec:
                  type: object
                  properties:
                    note: {type: string}
                    mode: {type: string, default: auto, enum: [auto, manual]}
                    optional: {type: string, nullable: true}
                    code: {type: string, pattern: "^[a-z]+$", minLength: 2, maxLength: 4}
                    count: {type: integer, format: int32, minimum: 1, multipleOf: 2}
                    share: {type: number, maximum: 1, exclusiveMaximum: true}
                    since: {type: string, format: date-time}
                    blob: {type: string, format: byte}
                    size: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
                    free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    tags:
                      {type: array, items: {type: string}, minItems: 1, maxItems: 2, x-kubernetes-list-type: set}
                    limits: {type: object, additionalProperties: {type: integer}, minProperties: 1}
                    ports:
                      type: array
                      maxItems: 9
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          port:
                            type: integer
                            default: 80
                            x-kubernetes-validations: [{rule: self == oldSelf, message: a port is fixed}]
                    range:
                      type: object
                      properties: {start: {type: integer}, end: {type: integer}, namespace: {type: string}}
                      x-kubernetes-validations:
                        - {rule: self.start <= self.end, fieldPath: .end}
                        - {rule: "self.?__namespace__.orValue('') != 'BAD'", message: bad}
- {send: GET $widgets, code: 200, eventually: true}
- send: POST $widgets
  code: 201
  body:
    apiVersion: example.com/v1
    kind: Widget
    metadata: {name: shaped, labels: {}, unknown: 1}
    unknown: 1
    status: {phase: Up}
    spec:
      note: null
      mode: null
      optional: null
      unknown: 1
      size: 50%
      since: "2020-01-01T00:00:00Z"
      free: {any: {thing: null}}
      ports: [{name: web, unknown: 1}]
- {send: PATCH $widgets/shaped, body: {spec: {mode: other}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {note: 1}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {code: A1}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {code: a}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {code: abcde}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {count: 0}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {count: 3}}, code: 422, message: true}
# The format of an integer is not enforced.
- {send: PATCH $widgets/shaped, body: {spec: {count: 4294967296}}, code: 200}
- {send: PATCH $widgets/shaped, body: {spec: {share: 1}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {since: yesterday}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {blob: "%%"}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {size: 5}}, code: 200}
- {send: PATCH $widgets/shaped, body: {spec: {tags: []}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {tags: [a, b, c]}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {tags: [a, a]}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {tags: [null]}}, code: 422}
- {send: PATCH $widgets/shaped, body: {spec: {limits: {}}}, code: 422}
- {send: PATCH $widgets/shaped, body: {spec: {limits: {a: b}}}, code: 422}
- {send: PATCH $widgets/shaped, body: {spec: {ports: [{port: 1}]}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {ports: [{name: a}, {name: a}]}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {ports: [{name: web, port: 81}]}}, code: 422, message: true}
- {send: PATCH $widgets/shaped, body: {spec: {ports: [{name: new, port: 81}, {name: web}]}}, code: 200}
- {send: PATCH $widgets/shaped, body: {spec: {range: {start: 2, end: 1}}}, code: 422}
- {send: PATCH $widgets/shaped, body: {spec: {range: {start: 2}}}, code: 422}
- {send: PATCH $widgets/shaped, body: {spec: {range: {start: 1, end: 1, namespace: BAD}}}, code: 422}
- {send: PATCH $widgets/shaped, body: {spec: {range: {start: 1, end: 2}}}, code: 200}
- {send: PATCH $widgets/shaped/status, body: {status: {phase: Sideways}}, code: 422}
- {send: "PATCH $widgets/shaped?fieldValidation=Strict", body: {spec: {unknown: 1}}, code: 422}
- {send: "PATCH $widgets/shaped?fieldValidation=Strict", body: {metadata: {unknown: 1}}, code: 422}
- send: POST $widgets?fieldValidation=Strict
  body: {apiVersion: example.com/v1, kind: Widget, metadata: {name: typo}, spec: {nite: a}}
  code: 400
  message: true

# Several versions without a conversion webhook.
- {send: GET $oldwidgets/shaped, code: 200}
- send: POST $oldwidgets
  code: 201
  body:
    apiVersion: example.com/v1beta1
    kind: Widget
    metadata: {name: older}
    spec: {note: a, legacy: b}
    status: {phase: Sideways}
- {send: GET $widgets/older, code: 200}
- {send: PATCH $oldwidgets/older/status, body: {status: {phase: Up}}, code: 404}
# An invalid value that does not change stops no update.
- {send: PATCH $widgets/older, body: {spec: {note: c}}, code: 200}
- {send: PATCH $oldwidgets/older, body: {status: {phase: Up}}, code: 200}
- {send: DELETE $widgets/older, code: 200}
- {send: DELETE $widgets/shaped, code: 200}
