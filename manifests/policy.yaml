apiVersion: testjobs.dev/v1
kind: Policy

# "enforce" changes Jobs. "warn" changes nothing, and tells a Job's author what "enforce" would do.
mode: enforce

# In seconds. A Job without a TTL gets the default. A TTL that a Job states is kept between min and max.
ttlSecondsAfterFinished:
  default: 3600
  min: 60
  max: 604800

# The deadline for a Job that states none. It is needed because a TTL starts only when a Job finishes.
activeDeadlineSeconds: 86400

# Labels to set on every test Job and its pods, in addition to testjobs.dev/test-job.
labels: {}
