//! Reads and validates the files of `--manifests`.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use capwasm_testenv::Object;
use capwasm_testenv::crds::API_VERSION;
use serde_json::Value;

use crate::author::test_cluster::objects::DEFAULT_NAMESPACE;
use crate::util::{Size, yaml};

const MAX_FILE_SIZE: Size = Size(16 * 1024 * 1024);

pub struct Manifests {
    pub crds: Vec<Value>,
    /// The other objects in the order of the files, without Namespaces.
    pub objects: Vec<Value>,
}

impl Manifests {
    pub fn read(files: &[PathBuf]) -> anyhow::Result<Self> {
        let mut all = Vec::<Value>::new();
        for file in files {
            let read = || {
                let text = MAX_FILE_SIZE.read_past(File::open(file)?)?;
                let fits = text.len() <= MAX_FILE_SIZE.0;
                ensure!(fits, "it is larger than {MAX_FILE_SIZE}");
                Self::documents(str::from_utf8(&text)?)
            };
            all.extend(read().with_context(|| file.display().to_string())?);
        }
        let has = |kind: &str| all.iter().any(|object| object["kind"] == kind);
        ensure!(has("Cluster"), "the manifests have no Cluster");
        ensure!(
            has("Machine") || !has("MachineSet"),
            "nothing here makes Machines, so list those of the MachineSet"
        );
        all.retain(|object| object["kind"] != "Namespace");
        let is_crd = |object: &Value| object["kind"] == "CustomResourceDefinition";
        let (crds, objects) = all.into_iter().partition(is_crd);
        Ok(Self { crds, objects })
    }

    fn documents(text: &str) -> anyhow::Result<Vec<Value>> {
        let mut documents: Vec<Value> = yaml::read_all(text).map_err(|error| anyhow!(error))?;
        documents.retain(|document| !document.is_null());
        for (object, number) in documents.iter().zip(1..) {
            let [version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"]
                .map(|field| object.pointer(field).and_then(Value::as_str));
            let ((version, kind), name) = version.zip(kind).zip(name).with_context(|| {
                format!("document {number} lacks an apiVersion, a kind or a name")
            })?;
            if version.starts_with("cluster.x-k8s.io/") {
                ensure!(
                    version == API_VERSION,
                    "{kind} {name} must be of {API_VERSION}"
                );
                ensure!(
                    kind != "MachineDeployment",
                    "nothing here makes Machines, so list them in place of MachineDeployment {name}"
                );
            }
        }
        Ok(documents)
    }

    /// Returns the manifest that an object was made from, if any.
    pub fn source_of(&self, object: &Object) -> Option<&Value> {
        self.objects.iter().find(|manifest| {
            let metadata = &manifest["metadata"];
            let namespace = metadata["namespace"].as_str().unwrap_or(DEFAULT_NAMESPACE);
            manifest["kind"] == object.kind()
                && metadata["name"] == object.name()
                && ["", namespace].contains(&object.namespace())
        })
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|it| it["kind"] == "Secret")
    }

    pub fn namespaces(&self) -> BTreeSet<&str> {
        let objects = self.objects.iter();
        let stated = objects.filter_map(|object| object["metadata"]["namespace"].as_str());
        stated.chain([DEFAULT_NAMESPACE]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n---\n\
        apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nmetadata: {name: b}\n";

    #[test]
    fn a_file_as_editors_save_it_reads_like_a_clean_one() {
        let expected = Manifests::documents(CLEAN).unwrap();
        let from_windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
        let commented = CLEAN.replace("a\n", "a  # why\n");
        let with_empty_documents = format!("---\n# nothing\n---\n{commented}---\n");
        for text in [from_windows, with_empty_documents] {
            assert_eq!(Manifests::documents(&text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (from, to, expected) in [
            ("name: b", "", "document 2 lacks"),
            (
                "v1beta2",
                "v1beta1",
                "Cluster b must be of cluster.x-k8s.io/v1beta2",
            ),
            ("Cluster", "MachineDeployment", "list them"),
        ] {
            let error = Manifests::documents(&CLEAN.replace(from, to)).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
