apiVersion: v2
name: spire
description: A stand-in for SPIRE's chart, with its object names and its webhook's behaviour. It issues no identities.
version: 0.30.0
