//! How much memory compiling may take, so that it fails before the container is killed.

use std::fs;
use std::path::Path;

use crate::util::Size;

/// There are two, so that one slow compilation keeps no other plugin waiting.
const MAX_WORKERS: usize = 2;
/// Components with an interpreter inside need about 480 MiB.
const MIN_WORKER_MEMORY: Size = Size(640 << 20);
const MAX_WORKER_MEMORY: Size = Size(4 << 30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompilerMemory {
    pub workers: usize,
    /// The memory of each worker.
    pub memory: Size,
}

impl CompilerMemory {
    /// The result is the same in a worker as in its parent, whose cgroup it shares.
    pub fn detect() -> Self {
        Self::within(cgroup_limit(|path| fs::read_to_string(path).ok()))
    }

    /// Divides half of `limit` among as many workers as it is enough for.
    fn within(limit: Option<Size>) -> Self {
        let half = limit.map_or(usize::MAX, |limit| limit.0 / 2);
        let workers = (half / MIN_WORKER_MEMORY.0).clamp(1, MAX_WORKERS);
        let memory = MAX_WORKER_MEMORY.min(Size(half / workers));
        Self { workers, memory }
    }
}

/// The lowest memory limit of this process's cgroup and those above it, in v1 or v2.
///
/// A container may be told its path from the node's root, and yet have its own cgroup
/// mounted as the root. The walk up then finds nothing until it gets there.
fn cgroup_limit(read: impl Fn(&Path) -> Option<String>) -> Option<Size> {
    let lowest_in = |membership: &str| {
        let (controllers, path) = membership.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let cgroups = Path::new(path.trim_start_matches('/')).ancestors();
        let limits = cgroups.filter_map(|cgroup| read(&Path::new(mount).join(cgroup).join(file)));
        // For no limit, v2 says `max` and v1 has a huge number.
        limits.filter_map(|text| text.trim().parse().ok()).min()
    };
    let memberships = read(Path::new("/proc/self/cgroup"))?;
    memberships.lines().filter_map(lowest_in).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `files` are under `/sys/fs/cgroup`.
    fn limit(memberships: &str, files: &[(&str, &str)]) -> Option<usize> {
        let read = |path: &Path| match path.strip_prefix("/sys/fs/cgroup") {
            Ok(path) => files
                .iter()
                .find(|file| Path::new(file.0) == path)
                .map(|file| format!("{}\n", file.1)),
            Err(_) => Some(memberships.into()),
        };
        cgroup_limit(read).map(|size| size.0)
    }

    #[test]
    fn the_lowest_limit_of_a_cgroup_and_its_ancestors_counts_in_both_versions() {
        assert_eq!(limit("0::/\n", &[("memory.max", "300")]), Some(300));
        let nested = [
            ("pods/memory.max", "500"),
            ("pods/a:b/memory.max", "200"),
            ("pods/a:b/c/memory.max", "max"),
            ("pods/other/memory.max", "100"),
        ];
        assert_eq!(limit("0::/pods/a:b/c\n", &nested), Some(200));

        let hybrid = "5:cpu,cpuacct:/x\n4:memory:/pods/a\n0::/\n";
        let root = "memory/memory.limit_in_bytes";
        assert_eq!(limit(hybrid, &[(root, "300")]), Some(300));
        let own = ("memory/pods/a/memory.limit_in_bytes", "200");
        let unlimited = (root, "9223372036854771712");
        assert_eq!(limit(hybrid, &[unlimited, own]), Some(200));
    }

    #[test]
    fn a_cgroup_that_cannot_be_read_has_no_limit() {
        assert_eq!(cgroup_limit(|_| None), None);
        assert_eq!(limit("0::/\n", &[("memory.max", "max")]), None);
        assert_eq!(limit("nonsense", &[("memory.max", "300")]), None);
    }

    #[test]
    fn compilations_share_half_of_the_limit_and_run_one_at_a_time_if_that_is_little() {
        for (limit, workers, memory) in [
            ("none", 2, "4Gi"),
            ("64Gi", 2, "4Gi"),
            ("3Gi", 2, "768Mi"),
            ("2Gi", 1, "1Gi"),
            ("512Mi", 1, "256Mi"),
        ] {
            let memory = memory.parse().unwrap();
            let found = CompilerMemory::within(limit.parse().ok());
            assert_eq!(found, CompilerMemory { workers, memory }, "{limit}");
        }
    }
}
