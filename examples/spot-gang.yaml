# A gang of 16 ranks trains for 12 hours on spot nodes, which are reclaimed at random and replaced.
#
#   raddle simulate examples/spot-gang.yaml
#   raddle simulate examples/spot-gang.yaml --set groups.train.save_on_signal=false
version: 1
duration: 3d

cluster:
  nodes: 24

groups:
  train:
    kind: job
    together: true
    count: 16
    size: {cores: 16, memory: 64g}  # A whole node.
    run_time: 12h
    save_every: 30m
    save_on_signal: true
    save_time: 30s
    restart_time: 2m

faults:
  - {kind: spot, mean_interval: 1h, count: 2, notice: 2m, lasting: 10m, replaced: true}
