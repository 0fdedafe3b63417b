apiVersion: v2
name: spike-nexus
description: SPIKE's bootstrap hook, as a stand-in
version: 0.1.0
