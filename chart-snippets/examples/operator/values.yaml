# A stand-in that serves the three webhooks. Put your operator's image here.
image: localhost/standin:test

# Has cert-manager, which must be installed, issue and renew the serving certificate. It signs with
# the same CA, so this can be turned on and off on a live release.
certManager:
  enabled: false

certificate:
  duration: 2160h
  renewBefore: 720h

mutatingWebhooks: [defaults, labels]

defaultTenant:
  owner: platform
