# Flink's config.yaml, for a session cluster that runs tagmine.
jobmanager.rpc.address: flink-jobmanager
blob.server.port: 6124
jobmanager.memory.process.size: 1600m
env.java.opts.all: --add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/java.util=ALL-UNNAMED

# One slot for each core of the Python worker pool beside the task manager.
taskmanager.numberOfTaskSlots: 4

# Every step of a job keeps buffers open between every two slots, though next to nothing passes through them.
taskmanager.memory.process.size: 2g
taskmanager.memory.segment-size: 4kb
taskmanager.memory.network.fraction: 0.4
taskmanager.memory.managed.size: 0b

# After losing a task manager, a job carries on with the slots that are left.
jobmanager.scheduler: adaptive

# A task manager is sent all of a job's steps at once, which can take it longer than the default 10 s.
pekko.ask.timeout: 2 min
