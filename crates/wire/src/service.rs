//! The built-in catalogue of services.

use pannier_model::{AllocId, JobId, Namespace, NodeId};

use crate::record::records;
use crate::spelling::Indexes;

records! {
    /// The services of one namespace.
    Services {
        namespace: Namespace,
        services: Vec<ServiceEntry>,
    }

    /// A service, with the tags of all its instances.
    ServiceEntry {
        service_name: String,
        tags: Vec<String>,
    }

    /// One instance.
    ServiceInstance [indexes: Indexes] {
        id as "ID": String,
        service_name: String,
        namespace: Namespace,
        node as "NodeID": NodeId,
        node_name: String,
        datacenter: String,
        job as "JobID": JobId,
        alloc as "AllocID": AllocId,
        tags: Vec<String>,
        address: String,
        port: u16,
        /// Its tasks run and its checks pass.
        is_healthy: bool,
    }

    /// The latest result of a check.
    CheckResult {
        id as "ID": String,
        status: String,
        status_code: u16,
        output: String,
        mode: String,
        /// In seconds.
        timestamp: i64,
        group: String,
        task: String,
        service: String,
        check: String,
    }
}
