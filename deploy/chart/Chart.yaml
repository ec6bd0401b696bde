apiVersion: v2
name: kube-broker
description: A kube-broker worker and its standby, serving the cluster that they run in
type: application
version: 2.0.0
appVersion: 2.0.0
