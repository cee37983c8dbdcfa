apiVersion: v2
name: tflserve
description: Serves TensorFlow Lite models over gRPC and HTTP
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
