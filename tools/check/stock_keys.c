/* The names of stock Hadoop 3.4.2's keys for YARN, and for the parts of Hadoop's core that its daemons use.
 */
#include "tools/check/keys.h"

const struct stock_keys stock_keys[] = {
    {"hadoop.",
     "rpc.protection rpc.socket.factory.class.default tmp.dir user.group.static.mapping.overrides zk.acl "
     "zk.num-retries zk.retry-interval-ms zk.timeout-ms "},
    {"hadoop.http.",
     "authentication.kerberos.keytab authentication.kerberos.principal "
     "authentication.signature.secret.file authentication.simple.anonymous.allowed "
     "authentication.token.validity authentication.type cross-origin.allowed-headers "
     "cross-origin.allowed-methods cross-origin.allowed-origins cross-origin.enabled cross-origin.max-age "
     "filter.initializers idle_timeout.ms jmx.nan-filter.enabled logs.enabled metrics.enabled "
     "rmwebapp.scheduler.page.class sni.host.check.enabled staticuser.user "},
    {"hadoop.registry.",
     "jaas.context secure system.acls zk.connection.timeout.ms zk.quorum zk.retry.ceiling.ms "
     "zk.retry.interval.ms zk.retry.times zk.root zk.session.timeout.ms "},
    {"hadoop.security.",
     "auth_to_local.mechanism authentication authorization credential.clear-text-fallback "
     "dns.log-slow-lookups.enabled dns.log-slow-lookups.threshold.ms group.mapping "
     "group.mapping.providers.combined groups.cache.background.reload "
     "groups.cache.background.reload.threads groups.cache.secs groups.cache.warn.after.ms "
     "groups.negative-cache.secs groups.shell.command.timeout instrumentation.requires.admin "
     "java.secure.random.algorithm key.default.bitlength key.default.cipher random.device.file.path "
     "resolver.impl secure.random.impl sensitive-config-keys token.service.use_ip uid.cache.secs "},
    {"ipc.",
     "backoff.enable callqueue.impl callqueue.overflow.trigger.failover cost-provider.impl "
     "identity-provider.impl maximum.data.length maximum.response.length ping.interval scheduler.impl "},
    {"ipc.client.", "async.calls.max bind.wildcard.addr connect.max.retries connect.max.retries.on.sasl "
                    "connect.max.retries.on.timeouts connect.retry.interval connect.timeout "
                    "connection.idle-scan-interval.ms connection.maxidletime fallback-to-simple-auth-allowed "
                    "idlethreshold kill.max low-latency ping rpc-timeout.ms tcpnodelay "},
    {"ipc.server.",
     "handler.queue.size listen.queue.size log.slow.rpc log.slow.rpc.threshold.ms max.connections "
     "max.response.size metrics.update.runner.interval purge.interval read.connection-queue.size "
     "read.threadpool.size reuseaddr tcpnodelay "},
    {"net.", "topology.configured.node.mapping topology.impl topology.node.switch.mapping.impl "
             "topology.script.number.args "},
    {"yarn.",
     "acl.enable acl.reservation-enable admin.acl am.liveness-monitor.expiry-interval-ms "
     "app.attempt.diagnostics.limit.kc app.container.log.backups app.container.log.dir "
     "app.container.log.filesize application.classpath apps.cache.enable apps.cache.expire apps.cache.size "
     "authorization-provider cluster.max-application-priority dispatcher.cpu-monitor.samples-per-min "
     "dispatcher.drain-events.timeout dispatcher.print-events-info.threshold "
     "dispatcher.print-thread-pool.core-pool-size dispatcher.print-thread-pool.keep-alive-time "
     "dispatcher.print-thread-pool.maximum-pool-size fail-fast fs-store.file.replication http.policy "
     "http.rmwebapp.custom.dao.classes http.rmwebapp.custom.unwrapped.dao.classes "
     "http.rmwebapp.external.classes http.rmwebapp.scheduler.page.class "
     "intermediate-data-encryption.enable ipc.client.factory.class ipc.record.factory.class ipc.rpc.class "
     "ipc.server.factory.class is.minicluster log-aggregation-enable log-aggregation-status.time-out.ms "
     "log-aggregation.debug.filesize log-aggregation.enable-local-cleanup "
     "log-aggregation.file-controller.TFile.class log-aggregation.file-formats "
     "log-aggregation.retain-check-interval-seconds log-aggregation.retain-seconds log.server.url "
     "log.server.web-service.url minicluster.control-resource-monitoring minicluster.fixed.ports "
     "minicluster.use-rpc minicluster.yarn.nodemanager.resource.memory-mb "
     "nm.liveness-monitor.expiry-interval-ms node-attribute.fs-store.impl.class "
     "node-attribute.fs-store.root-dir node-labels.configuration-type node-labels.enabled "
     "node-labels.exclusive-enforced-partitions node-labels.fs-store.impl.class "
     "node-labels.fs-store.root-dir registry.class resource-types "
     "rm.system-metrics-publisher.emit-container-events system-metrics-publisher.enabled "
     "tracking.url.generator web-proxy.address web-proxy.bind-host web-proxy.keytab web-proxy.principal "
     "webapp.api-service.enable webapp.custom.webservice.class webapp.enable-rest-app-submissions "
     "webapp.filter-entity-list-by-user webapp.filter-invalid-xml-chars webapp.ui1.tools.enable "
     "webapp.ui2.enable webapp.ui2.war-file-path webapp.xfs-filter.enabled workflow-id.tag-prefix "},
    {"yarn.client.",
     "app-submission.poll-interval application-client-protocol.poll-interval-ms "
     "application-client-protocol.poll-timeout-ms failover-max-attempts failover-no-ha-proxy-provider "
     "failover-proxy-provider failover-retries failover-retries-on-socket-timeouts failover-sleep-base-ms "
     "failover-sleep-max-ms load.resource-types.from-server max-cached-nodemanagers-proxies "
     "nodemanager-client-async.thread-pool-max-size nodemanager-connect.max-wait-ms "
     "nodemanager-connect.retry-interval-ms "},
    {"yarn.federation.",
     "amrmproxy.allocation.history.max.entry amrmproxy.hb.maximum.wait.ms amrmproxy.register.uam.interval "
     "amrmproxy.register.uam.retry-count amrmproxy.subcluster.timeout.ms cache-entity.nums cache-ttl.secs "
     "cache.class enabled failover.enabled failover.random.order flush-cache-for-rm-addr machine-list "
     "non-ha.enabled policy-manager policy-manager-params registry.base-dir subcluster-resolver.class "
     "zk-state-store.parent-path "},
    {"yarn.federation.gpg.",
     "application.cleaner.class application.cleaner.contact.router.spec application.cleaner.interval-ms "
     "kerberos.principal kerberos.principal.hostname keytab.file scheduled.executor.threads "
     "subcluster.cleaner.interval-ms subcluster.heartbeat.expiration-ms webapp.address "
     "webapp.connect-timeout webapp.cross-origin.enabled webapp.https.address webapp.read-timeout "},
    {"yarn.federation.gpg.policy.generator.",
     "blacklist class interval interval-ms load-based.edit.maximum load-based.pending.maximum "
     "load-based.pending.minimum load-based.scaling load-based.weight.minimum readonly "},
    {"yarn.federation.state-store.",
     "class clean-up-retry-count clean-up-retry-sleep-time heartbeat-interval-secs heartbeat.initial-delay "
     "max-applications "},
    {"yarn.federation.state-store.sql.",
     "conn-time-out idle-time-out jdbc-class max-connections max-life-time minimum-idle password pool-name "
     "url username "},
    {"yarn.nodemanager.",
     "address admin-env amrmproxy.address amrmproxy.client.thread-count amrmproxy.enabled "
     "amrmproxy.ha.enable amrmproxy.interceptor-class.pipeline amrmproxy.wait.uam-register.done "
     "aux-services aux-services.manifest aux-services.manifest.enabled aux-services.manifest.reload-ms "
     "aux-services.mapreduce_shuffle.class bind-host collector-service.address "
     "collector-service.thread-count container-diagnostics-maximum-size container-executor.class "
     "container-executor.exit-code-file.timeout-ms container-executor.os.sched.priority.adjustment "
     "container-localizer.admin.java.opts container-localizer.java.opts "
     "container-localizer.java.opts.add-exports-as-default container-localizer.log.level "
     "container-log-monitor.dir-size-limit-bytes container-log-monitor.enable "
     "container-log-monitor.interval-ms container-log-monitor.total-size-limit-bytes "
     "container-manager.thread-count container-metrics.enable container-metrics.period-ms "
     "container-metrics.unregister-delay-ms container-monitor.enabled container-monitor.interval-ms "
     "container-monitor.process-tree.class container-monitor.procfs-tree.smaps-based-rss.enabled "
     "container-monitor.resource-calculator.class container-retry-minimum-interval-ms "
     "container-state-transition-listener.classes container.stderr.pattern container.stderr.tail.bytes "
     "containers-launcher.class csi-driver-adaptor.addresses csi-driver.names "
     "default-container-executor.log-dirs.permissions delete.debug-delay-sec delete.thread-count "
     "disk-health-checker.disk-free-space-threshold.enabled "
     "disk-health-checker.disk-utilization-threshold.enabled "
     "disk-health-checker.disk-utilization-watermark-low-per-disk-percentage disk-health-checker.enable "
     "disk-health-checker.interval-ms disk-health-checker.max-disk-utilization-per-disk-percentage "
     "disk-health-checker.min-free-space-per-disk-mb "
     "disk-health-checker.min-free-space-per-disk-watermark-high-mb disk-health-checker.min-healthy-disks "
     "disk-validator dispatcher.metric.enable distributed-scheduling.enabled "
     "elastic-memory-control.enabled elastic-memory-control.oom-handler "
     "elastic-memory-control.oom-listener.path elastic-memory-control.timeout-sec emit-container-events "
     "env-whitelist force.path health-checker.interval-ms health-checker.run-before-startup "
     "health-checker.scripts health-checker.timeout-ms hostname keytab "
     "least-load-policy-selector.blacklist-subclusters least-load-policy-selector.enabled "
     "least-load-policy-selector.fail-on-error least-load-policy-selector.multiplier "
     "least-load-policy-selector.pending-container.threshold least-load-policy-selector.use-active-core "
     "local-cache.max-files-per-directory local-dirs localizer.address localizer.cache.cleanup.interval-ms "
     "localizer.cache.target-size-mb localizer.client.thread-count localizer.fetch.thread-count "
     "log-aggregation.compression-type log-aggregation.num-log-files-per-app log-aggregation.policy.class "
     "log-aggregation.policy.parameters log-aggregation.roll-monitoring-interval-seconds "
     "log-aggregation.roll-monitoring-interval-seconds.min log-container-debug-info-on-error.enabled "
     "log-container-debug-info.enabled log-dirs log.delete.threshold log.deletion-threads-count "
     "log.retain-seconds log.trigger.delete.by-size.enabled logaggregation.threadpool-size-max "
     "network-tagging network-tagging-handler.enabled network-tagging.mapping-file.path "
     "network-tagging.mapping-mamager.class node-attributes.provider "
     "node-attributes.provider.configured-node-attributes node-attributes.provider.fetch-interval-ms "
     "node-attributes.provider.fetch-timeout-ms node-attributes.provider.script.opts "
     "node-attributes.provider.script.path node-attributes.resync-interval-ms node-labels.provider "
     "node-labels.provider.configured-node-partition node-labels.provider.fetch-interval-ms "
     "node-labels.provider.fetch-timeout-ms node-labels.provider.script.opts "
     "node-labels.provider.script.path node-labels.resync-interval-ms numa-awareness.enabled "
     "numa-awareness.node-ids numa-awareness.numactl.cmd numa-awareness.read-topology "
     "opportunistic-containers-max-queue-length opportunistic-containers-queue-policy "
     "opportunistic-containers-use-pause-for-preemption pluggable-device-framework.device-classes "
     "pluggable-device-framework.enabled pmem-check-enabled principal process-kill-wait.ms "
     "recovery.compaction-interval-secs recovery.dir recovery.enabled recovery.supervised "
     "remote-app-log-dir remote-app-log-dir-include-older remote-app-log-dir-suffix "
     "remote-app-log-dir.groupname resource-calculator.class resource-monitor.interval-ms resource-plugins "
     "resourcemanager.connect.max-wait.ms resourcemanager.connect.retry-interval.ms "
     "resourcemanager.minimum.version sleep-delay-before-sigkill.ms user-home-dir vmem-check-enabled "
     "vmem-pmem-ratio webapp.address webapp.cross-origin.enabled webapp.https.address "
     "webapp.rest-csrf.custom-header webapp.rest-csrf.enabled webapp.rest-csrf.methods-to-ignore "
     "webapp.spnego-keytab-file webapp.spnego-principal webapp.xfs-filter.xframe-options "
     "windows-container.cpu-limit.enabled windows-container.memory-limit.enabled "
     "windows-secure-container-executor.group "},
    {"yarn.nodemanager.linux-container-executor.",
     "cgroups.delete-delay-ms cgroups.delete-timeout-ms cgroups.hierarchy cgroups.mount cgroups.mount-path "
     "cgroups.strict-resource-usage nonsecure-mode.limit-users nonsecure-mode.local-user "
     "nonsecure-mode.user-pattern path resources-handler.class "},
    {"yarn.nodemanager.resource-plugins.",
     "fail-fast fpga.allowed-fpga-devices fpga.available-devices fpga.device-discovery-script "
     "fpga.path-to-discovery-executables fpga.vendor-plugin.class gpu.allowed-gpu-devices "
     "gpu.docker-plugin gpu.docker-plugin.nvidia-docker-v1.endpoint gpu.path-to-discovery-executables "},
    {"yarn.nodemanager.resource.",
     "count-logical-processors-as-cores cpu-vcores cpu.enabled detect-hardware-capabilities disk.enabled "
     "memory-mb memory.cgroups.soft-limit-percentage memory.cgroups.swappiness memory.enabled "
     "memory.enforced network.enabled network.interface network.outbound-bandwidth-mbit "
     "network.outbound-bandwidth-yarn-mbit pcores-vcores-multiplier percentage-physical-cpu-limit "
     "system-reserved-memory-mb "},
    {"yarn.nodemanager.runtime.linux.",
     "allowed-runtimes sandbox-mode sandbox-mode.local-dirs.permissions sandbox-mode.policy "
     "sandbox-mode.whitelist-group type "},
    {"yarn.nodemanager.runtime.linux.docker.",
     "allowed-container-networks allowed-container-runtimes capabilities default-container-network "
     "default-ro-mounts default-rw-mounts default-tmpfs-mounts delayed-removal.allowed "
     "enable-userremapping.allowed host-pid-namespace.allowed image-name image-update "
     "privileged-containers.acl privileged-containers.allowed stop.grace-period "
     "userremapping-gid-threshold userremapping-uid-threshold "},
    {"yarn.nodemanager.runtime.linux.runc.",
     "allowed-container-networks allowed-container-runtimes default-ro-mounts default-rw-mounts "
     "hdfs-manifest-to-resources-plugin.stat-cache-size "
     "hdfs-manifest-to-resources-plugin.stat-cache-timeout-interval-secs host-pid-namespace.allowed "
     "image-name image-tag-to-manifest-plugin image-tag-to-manifest-plugin.cache-refresh-interval-secs "
     "image-tag-to-manifest-plugin.hdfs-hash-file image-tag-to-manifest-plugin.local-hash-file "
     "image-tag-to-manifest-plugin.num-manifests-to-cache image-toplevel-dir layer-mounts-interval-secs "
     "layer-mounts-to-keep manifest-to-resources-plugin privileged-containers.acl "
     "privileged-containers.allowed seccomp-profile "},
    {"yarn.resourcemanager.",
     "activities-manager.app-activities.max-queue-length activities-manager.app-activities.ttl-ms "
     "activities-manager.cleanup-interval-ms activities-manager.scheduler-activities.ttl-ms address "
     "admin.address admin.client.thread-count am-rm-tokens.master-key-rolling-interval-secs "
     "am-scheduling.node-blacklisting-disable-threshold am-scheduling.node-blacklisting-enabled "
     "am.global.max-attempts am.max-attempts amlauncher.thread-count application-https.policy "
     "application-master-service.processors application-tag-based-placement "
     "application-tag-based-placement.enable application-tag-based-placement.force-lowercase "
     "application-tag-based-placement.username.whitelist application-timeouts.monitor.interval-ms "
     "application.max-tag.length application.max-tags auto-update.containers bind-host client.thread-count "
     "cluster-id configuration.file-system-based-store configuration.provider-class connect.max-wait.ms "
     "connect.retry-interval.ms container-tokens.master-key-rolling-interval-secs "
     "container.liveness-monitor.interval-ms decommissioning-nodes-watcher.poll-interval-secs "
     "delayed.delegation-token.removal-interval-ms delegation-token-renewer.thread-count "
     "delegation-token-renewer.thread-retry-interval delegation-token-renewer.thread-retry-max-attempts "
     "delegation-token-renewer.thread-timeout delegation-token.always-cancel "
     "delegation-token.max-conf-size-bytes delegation.key.update-interval delegation.token.max-lifetime "
     "delegation.token.remove-scan-interval delegation.token.renew-interval display.per-user-apps "
     "enable-node-untracked-without-include-path epoch epoch.range fail-fast fs.state-store.num-retries "
     "fs.state-store.retry-interval-ms fs.state-store.uri ha.automatic-failover.embedded "
     "ha.automatic-failover.enabled ha.automatic-failover.zk-base-path ha.curator-leader-elector.enabled "
     "ha.enabled ha.failover-controller.active-standby-elector.zk.retries ha.id ha.rm-ids "
     "history-writer.multi-threaded-dispatcher.pool-size hostname keytab "
     "leveldb-state-store.compaction-interval-secs leveldb-state-store.path max-completed-applications "
     "max-log-aggregation-diagnostics-in-memory metrics.runtime.buckets "
     "nm-container-queuing.load-comparator nm-container-queuing.max-queue-length "
     "nm-container-queuing.max-queue-wait-time-ms nm-container-queuing.min-queue-length "
     "nm-container-queuing.min-queue-wait-time-ms nm-container-queuing.queue-limit-stdev "
     "nm-container-queuing.sorting-nodes-interval-ms nm-tokens.master-key-rolling-interval-secs "
     "node-ip-cache.expiry-interval-secs node-labels.am.allow-non-exclusive-allocation "
     "node-labels.am.default-node-label-expression node-labels.provider "
     "node-labels.provider.fetch-interval-ms "
     "node-labels.provider.update-newly-registered-nodes-interval-ms "
     "node-removal-untracked.node-selective-states-to-remove node-removal-untracked.timeout-ms "
     "nodemanager-connect-retries nodemanager-graceful-decommission-timeout-secs "
     "nodemanager.minimum.version nodemanagers.heartbeat-interval-max-ms "
     "nodemanagers.heartbeat-interval-min-ms nodemanagers.heartbeat-interval-ms "
     "nodemanagers.heartbeat-interval-scaling-enable nodemanagers.heartbeat-interval-slowdown-factor "
     "nodemanagers.heartbeat-interval-speedup-factor nodes.exclude-path nodes.include-path "
     "nodestore-rootdir.num-retries nodestore-rootdir.retry-interval-ms "
     "opportunistic-container-allocation.enabled opportunistic-container-allocation.nodes-used "
     "opportunistic.max.container-allocation.per.am.heartbeat placement-constraints.algorithm.class "
     "placement-constraints.algorithm.iterator placement-constraints.algorithm.pool-size "
     "placement-constraints.handler placement-constraints.retry-attempts "
     "placement-constraints.scheduler.pool-size principal proxy-user-privileges.enabled "
     "proxy.connection.timeout proxy.timeout.enabled recovery.enabled reservation-system.class "
     "reservation-system.enable reservation-system.max-periodicity reservation-system.plan.follower "
     "reservation-system.planfollower.time-step resource-profiles.enabled resource-profiles.source-file "
     "resource-tracker.address resource-tracker.client.thread-count resource-tracker.nm.ip-hostname-check "
     "rm.container-allocation.expiry-interval-ms scheduler.address scheduler.class "
     "scheduler.client.thread-count scheduler.monitor.enable scheduler.monitor.policies "
     "state-store.max-completed-applications store.class submission-preprocessor.enabled "
     "submission-preprocessor.file-path submission-preprocessor.file-refresh-interval-ms "
     "system-metrics-publisher.dispatcher.pool-size system-metrics-publisher.enabled "
     "system-metrics-publisher.timeline-server-v1.batch-size "
     "system-metrics-publisher.timeline-server-v1.enable-batch "
     "system-metrics-publisher.timeline-server-v1.interval-seconds work-preserving-recovery.enabled "
     "work-preserving-recovery.scheduling-wait-ms zk-acl zk-address zk-appid-node.split-index zk-auth "
     "zk-client-ssl.enabled zk-delegation-token-node.split-index zk-max-znode-size.bytes zk-num-retries "
     "zk-retry-interval-ms zk-state-store.parent-path zk-state-store.root-node.acl zk-timeout-ms "},
    {"yarn.resourcemanager.monitor.capacity.", "queue-management.monitoring-interval "},
    {"yarn.resourcemanager.monitor.capacity.preemption.",
     "additional_res_balance_based_on_reserved_containers conservative-drf "
     "intra-queue-preemption.conservative-drf intra-queue-preemption.enabled "
     "intra-queue-preemption.max-allowable-limit intra-queue-preemption.minimum-threshold "
     "intra-queue-preemption.preemption-order-policy max_ignored_over_capacity max_wait_before_kill "
     "monitoring_interval natural_termination_factor observe_only "
     "preemption-to-balance-queue-after-satisfied.enabled "
     "preemption-to-balance-queue-after-satisfied.max-wait-before-kill select_based_on_reserved_containers "
     "total_preemption_per_round "},
    {"yarn.resourcemanager.webapp.",
     "address cross-origin.enabled delegation-token-auth-filter.enabled https.address "
     "rest-csrf.custom-header rest-csrf.enabled rest-csrf.methods-to-ignore spnego-keytab-file "
     "spnego-principal ui-actions.enabled xfs-filter.xframe-options "},
    {"yarn.router.",
     "asc-interceptor-max-size bind-host clientrm.address clientrm.interceptor-class.pipeline "
     "deregister.subcluster.enabled interceptor.allow-partial-result.enable "
     "interceptor.user-thread-pool.allow-core-thread-time-out interceptor.user-thread-pool.keep-alive-time "
     "interceptor.user-thread-pool.maximum-pool-size interceptor.user-thread-pool.minimum-pool-size "
     "interceptor.user.threadpool-size kerberos.principal kerberos.principal.hostname keytab.file "
     "partial-result.enabled pipeline.cache-max-size rmadmin.address rmadmin.interceptor-class.pipeline "
     "scheduled.executor.threads subcluster.cleaner.interval.time subcluster.heartbeat.expiration.time "
     "submit.interval.time submit.retry "},
    {"yarn.router.webapp.",
     "address appsinfo-cached-count appsinfo-enabled connect-timeout cross-origin.enabled "
     "default-interceptor-class https.address interceptor-class.pipeline partial-result.enabled "
     "proxy.enable read-timeout "},
    {"yarn.scheduler.",
     "app-placement-allocator.class configuration.fs.path "
     "configuration.leveldb-store.compaction-interval-secs configuration.leveldb-store.path "
     "configuration.max.version configuration.mutation.acl-policy.class configuration.store.class "
     "configuration.store.max-logs configuration.zk-store.parent-path include-port-in-node-name "
     "increment-allocation-mb increment-allocation-vcores maximum-allocation-mb maximum-allocation-vcores "
     "minimum-allocation-mb minimum-allocation-vcores queue-placement-rules queue-placement-rules.app-name "
     "reservation-threshold.increment-multiple skip.node.multiplier "},
    {"yarn.scheduler.fair.",
     "allocation.file allow-undeclared-pools am.preemption assignmultiple continuous-scheduling-enabled "
     "continuous-scheduling-sleep-ms dynamic.max.assign locality-delay-node-ms locality-delay-rack-ms "
     "locality.threshold.node locality.threshold.rack max.assign migration.mode no-terminal-rule.check "
     "preemption preemption.cluster-utilization-threshold reservable-nodes sizebasedweight "
     "update-interval-ms user-as-default-queue waitTimeBeforeKill waitTimeBeforeNextStarvationCheck "},
    {"yarn.sharedcache.",
     "admin.address admin.thread-count app-checker.class checksum.algo.impl cleaner.initial-delay-mins "
     "cleaner.period-mins cleaner.resource-sleep-ms client-server.address client-server.thread-count "
     "enabled nested-level nm.uploader.replication.factor nm.uploader.thread-count root-dir store.class "
     "store.in-memory.check-period-mins store.in-memory.initial-delay-mins "
     "store.in-memory.staleness-period-mins uploader.server.address uploader.server.thread-count "
     "webapp.address "},
    {"yarn.timeline-service.",
     "address aggregation.offline.phoenix.connectionString app-aggregation-interval-secs "
     "app-collector.linger-period.ms bind-host client.best-effort client.drain-entities.timeout.ms "
     "client.fd-clean-interval-secs client.fd-flush-interval-secs client.fd-retain-secs "
     "client.internal-attempt-dir-cache-size client.internal-timers-ttl-secs client.max-retries "
     "client.retry-interval-ms collector.bind-host collector.bind-port-ranges collector.webapp.address "
     "collector.webapp.https.address delegation.key.update-interval delegation.token.max-lifetime "
     "delegation.token.renew-interval enabled entity-file.fs-support-append flowname.max-size "
     "generic-application-history.enabled generic-application-history.fs-history-store.compression-type "
     "generic-application-history.fs-history-store.uri generic-application-history.max-applications "
     "generic-application-history.save-non-am-container-meta-info generic-application-history.store-class "
     "handler-thread-count hbase-schema.prefix hbase.configuration.file "
     "hbase.coprocessor.app-final-value-retention-milliseconds hbase.coprocessor.jar.hdfs.location "
     "hostname http-authentication.simple.anonymous.allowed http-authentication.type "
     "http-cross-origin.enabled keytab leveldb-state-store.path leveldb-timeline-store.max-open-files "
     "leveldb-timeline-store.path leveldb-timeline-store.read-cache-size "
     "leveldb-timeline-store.start-time-read-cache-size leveldb-timeline-store.start-time-write-cache-size "
     "leveldb-timeline-store.ttl-interval-ms leveldb-timeline-store.write-batch-size "
     "leveldb-timeline-store.write-buffer-size principal read.allowed.users read.authentication.enabled "
     "reader.bind-host reader.class reader.storage-monitor.interval-ms reader.webapp.address "
     "reader.webapp.https.address recovery.enabled rolling-period schema-creator.class state-store-class "
     "store-class timeline-client.number-of-async-entities-to-merge ttl-enable ttl-ms ui-names version "
     "versions webapp.address webapp.https.address webapp.rest-csrf.custom-header webapp.rest-csrf.enabled "
     "webapp.rest-csrf.methods-to-ignore webapp.xfs-filter.xframe-options writer.async.queue.capacity "
     "writer.class writer.flush-interval-seconds "},
    {"yarn.timeline-service.entity-group-fs-store.",
     "active-dir app-cache-size cache-store-class cleaner-interval-seconds done-dir "
     "group-id-plugin-classes group-id-plugin-classpath group-id-plugin-system-classes "
     "leveldb-cache-read-cache-size recovery-enabled retain-seconds scan-interval-seconds "
     "summary-entity-types summary-store threads unknown-active-seconds with-user-dir "},
    {0},
};
