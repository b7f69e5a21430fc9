# The settings of ../policy.yaml, each as a CEL expression.

# ttlSecondsAfterFinished
- op: replace
  path: /spec/variables/0/expression
  value: '{"default": 3600, "min": 60, "max": 604800}'

# activeDeadlineSeconds
- op: replace
  path: /spec/variables/1/expression
  value: "86400"

# labels, such as '{"team": "platform"}'
- op: replace
  path: /spec/variables/2/expression
  value: "{}"
