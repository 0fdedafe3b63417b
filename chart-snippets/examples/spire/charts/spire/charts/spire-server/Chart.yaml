apiVersion: v2
name: spire-server
description: The names, identities and webhook configuration of SPIRE's server, as a stand-in
version: 0.1.0
