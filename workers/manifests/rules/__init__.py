"""What a namespace demands of pods, and how a pod comes to meet that. All of it is pure."""
