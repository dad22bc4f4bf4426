//! Every key that an agent file may hold, to tell one that has no effect here from a mistake.

/// The keys of the block at a dotted path, or `None` if they are not checked.
pub(crate) fn of(path: &str) -> Option<std::str::Split<'static, char>> {
    let keys = match path {
        "" => {
            "acl addresses advertise audit autopilot bind_addr client consul data_dir datacenter \
             disable_anonymous_signature disable_update_check enable_debug enable_syslog http_api_response_headers \
             leave_on_interrupt leave_on_terminate limits log_file log_include_location log_json log_level \
             log_rotate_bytes log_rotate_duration log_rotate_max_files name plugin plugin_dir ports region sentinel \
             server syslog_facility telemetry tls ui vault http_allowed_hosts eventlog keyring reporting rpc dns"
        }
        "acl" => {
            "enabled policy_ttl replication_token role_ttl token_max_expiration_ttl token_min_expiration_ttl \
             token_ttl"
        }
        "addresses" | "advertise" | "ports" => "http rpc serf",
        "audit" => "enabled filter sink",
        "autopilot" => {
            "cleanup_dead_servers disable_upgrade_migration enable_custom_upgrades enable_redundancy_zones \
             last_contact_threshold max_trailing_logs min_quorum server_stabilization_time"
        }
        "client" => {
            "alloc_dir artifact bind_wildcard_default_host_network bridge_network_hairpin_mode bridge_network_name \
             bridge_network_subnet cgroup_parent chroot_env client_max_port client_min_port cni_config_dir cni_path \
             cpu_total_compute disable_remote_exec disk_free_mb disk_total_mb drain_on_shutdown enabled \
             gc_disk_usage_threshold gc_inode_usage_threshold gc_interval gc_max_allocs gc_parallel_destroys \
             host_network host_volume max_dynamic_port max_kill_timeout memory_total_mb meta min_dynamic_port \
             network_interface network_speed no_host_uuid node_class node_pool nomad_service_discovery options \
             privileged_csi_plugins reservable_cores reserved self_fence server_join servers state_dir stats template \
             alloc_mounts_dir bridge_network_subnet_ipv6 common_plugin_dir cpu_disable_dmidecode default_ineligible \
             fingerprint gc_volumes_on_node_gc host_volume_plugin_dir host_volumes_dir node_max_allocs \
             preferred_address_family replication users cdi_spec_dirs"
        }
        "client.artifact" => {
            "decompression_file_count_limit decompression_size_limit disable_filesystem_isolation gcs_timeout \
             git_timeout hg_timeout http_max_size http_read_timeout s3_timeout set_environment_variables \
             disable_artifact_inspection filesystem_isolation_extra_paths"
        }
        "client.drain_on_shutdown" => "deadline force ignore_system_jobs",
        "client.host_network" => "cidr interface reserved_ports",
        "client.host_volume" => "path read_only",
        "client.reserved" => "cores cpu disk memory reserved_ports",
        "client.server_join" | "server.server_join" => "retry_interval retry_join retry_max start_join",
        "client.template" => {
            "block_query_wait consul_retry disable_file_sandbox function_blacklist function_denylist max_stale \
             nomad_retry use_client_consul_token vault_retry wait wait_bounds \
             default_lease_duration vault_default_lease_duration"
        }
        "consul" => {
            "address allow_unauthenticated auth auto_advertise ca_file cert_file checks_use_advertise \
             client_auto_join client_http_check_name client_service_name grpc_address grpc_ca_file key_file \
             namespace server_auto_join server_http_check_name server_rpc_check_name server_serf_check_name \
             server_service_name share_ssl ssl tags timeout token verify_ssl name service_auth_method service_identity \
             task_auth_method task_identity client_failures_before_critical client_failures_before_warning \
             server_failures_before_critical server_failures_before_warning"
        }
        "limits" => {
            "http_max_conns_per_client http_stall_timeout https_handshake_timeout rpc_handshake_timeout \
             rpc_max_conns_per_client"
        }
        "plugin.docker" | "plugin.exec" | "plugin.java" | "plugin.qemu" | "plugin.raw_exec" => "args config",
        "plugin.docker.config" => {
            "allow_caps allow_privileged allow_runtimes auth disable_log_collection endpoint extra_labels gc \
             infra_image infra_image_pull_timeout logging nvidia_runtime pids_limit pull_activity_timeout tls \
             volumes allowed_modes image_pull_timeout windows_allow_insecure_container_admin"
        }
        "plugin.docker.config.allowed_modes" => "ipc ipc_mode pid pid_mode userns userns_mode uts uts_mode",
        "plugin.docker.config.auth" => "config helper",
        "plugin.docker.config.gc" => "container dangling_containers image image_delay",
        "plugin.docker.config.gc.dangling_containers" => "creation_grace dry_run enabled period",
        "plugin.docker.config.logging" => "config type",
        "plugin.docker.config.tls" => "ca cert key",
        "plugin.docker.config.volumes" => "enabled selinuxlabel",
        "plugin.exec.config" => {
            "allow_caps default_ipc_mode default_pid_mode denied_host_gids denied_host_uids no_pivot_root"
        }
        "plugin.java.config" => "allow_caps default_ipc_mode default_pid_mode",
        "plugin.qemu.config" => "args_allowlist emulators_allowlist image_paths",
        "plugin.raw_exec.config" => "denied_envvars denied_host_gids denied_host_uids enabled no_cgroups",
        "server" => {
            "acl_token_gc_threshold authoritative_region batch_eval_gc_threshold bootstrap_expect \
             csi_plugin_gc_threshold csi_volume_claim_gc_interval csi_volume_claim_gc_threshold data_dir \
             default_scheduler_config deploy_query_rate_limit deployment_gc_threshold enable_event_broker enabled \
             enabled_schedulers encrypt eval_gc_threshold event_buffer_size failover_heartbeat_ttl fence_command \
             heartbeat_grace job_default_priority job_gc_interval job_gc_threshold job_max_priority \
             job_max_source_size job_tracked_versions license_path max_heartbeats_per_second min_heartbeat_ttl \
             node_gc_threshold node_lease non_voting_server num_schedulers oidc_issuer \
             default_fencing plan_rejection_tracker power_fence protocol_version \
             raft_boltdb raft_multiplier raft_protocol raft_snapshot_interval raft_snapshot_threshold \
             raft_trailing_logs redundancy_zone rejoin_after_leave retry_interval retry_join retry_max \
             root_key_gc_interval root_key_gc_threshold root_key_rotation_threshold search server_join start_join \
             upgrade_version client_introduction job_max_count plan_apply_pipeline raft_logstore start_timeout \
             non_production webhook"
        }
        "server.client_introduction" => "default_identity_ttl enforcement max_identity_ttl",
        "server.default_scheduler_config" => {
            "memory_oversubscription_enabled pause_eval_broker preemption_config reject_job_registration \
             scheduler_algorithm node_limit_for_feasibility_checks"
        }
        "server.default_scheduler_config.preemption_config" => {
            "batch_scheduler_enabled service_scheduler_enabled sysbatch_scheduler_enabled system_scheduler_enabled"
        }
        "server.plan_rejection_tracker" => "enabled node_threshold node_window",
        "server.raft_boltdb" => "no_freelist_sync",
        "server.search" => "fuzzy_enabled limit_query limit_results min_term_length",
        "telemetry" => {
            "circonus_api_app circonus_api_token circonus_api_url circonus_broker_id circonus_broker_select_tag \
             circonus_check_display_name circonus_check_force_metric_activation circonus_check_id \
             circonus_check_instance_id circonus_check_search_tag circonus_check_tags circonus_submission_interval \
             circonus_submission_url collection_interval datadog_address datadog_tags \
             disable_dispatched_job_summary_metrics disable_hostname disable_rpc_rate_metrics_labels filter_default \
             prefix_filter prometheus_metrics publish_allocation_metrics publish_node_metrics statsd_address \
             public_metrics statsite_address use_node_name allowed_metadata_keys_in_metrics \
             disable_allocation_hook_metrics disable_quota_utilization_metrics in_memory_collection_interval \
             in_memory_retention_period include_alloc_metadata_in_metrics"
        }
        "tls" => {
            "ca_file cert_file http key_file rpc rpc_upgrade_mode tls_cipher_suites tls_min_version \
             tls_prefer_server_cipher_suites verify_https_client verify_server_hostname dns_names managed"
        }
        "ui" => "consul content_security_policy enabled label show_cli_hints vault",
        "ui.consul" | "ui.vault" => "ui_url",
        "ui.content_security_policy" => {
            "connect_src default_src form_action frame_ancestors img_src script_src style_src"
        }
        "ui.label" => "background_color text text_color",
        "vault" => {
            "address allow_unauthenticated ca_file ca_path cert_file create_from_role default_identity enabled \
             jwt_auth_backend_path key_file name namespace \
             task_token_ttl tls_server_name tls_skip_verify token"
        }
        _ => return None,
    };
    Some(keys.split(' '))
}
