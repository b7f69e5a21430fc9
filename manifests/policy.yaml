apiVersion: testjobs.dev/v1
kind: Policy

# "enforce" changes Jobs. "warn" changes nothing, and tells their authors what enforce would do.
mode: enforce

# In seconds. A Job without a TTL gets the default; a given TTL is held between min and max.
ttlSecondsAfterFinished:
  default: 3600
  min: 60
  max: 604800

# For a Job without a deadline, since a TTL never fires for a Job that never finishes.
activeDeadlineSeconds: 86400

# Set on every test Job and its pods, beside testjobs.dev/test-job.
labels: {}
