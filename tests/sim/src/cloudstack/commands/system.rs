//! Commands that report the server's capabilities and the results of jobs.

use super::{context::unknown_id_error, *};

pub fn capabilities(cx: &Context) -> Result<Value> {
    Ok(json!({"capability": {
        "cloudstackversion": if cx.is_old() { "4.15.2.0" } else { "4.22.0.0" },
        // It does not look at the role, which may still forbid expunging.
        "allowuserexpungerecovervm": cx.caller.is_admin() || cx.options.users_may_expunge,
        "allowuserviewdestroyedvm": cx.caller.is_admin(),
        "customdiskofferingminsize": deploy::CUSTOM_DISK_GB.start(),
        "customdiskofferingmaxsize": deploy::CUSTOM_DISK_GB.end(),
    }}))
}

pub fn job_result(cx: &Context) -> Result<Value> {
    let id = cx.params.required("jobid")?;
    let job = cx
        .jobs
        .get(id)
        .ok_or_else(|| unknown_id_error("jobid", id))?;
    cx.check(&job.account)?;
    let (status, code, result) = match &job.result {
        None => (0, 0, None),
        Some(Ok(result)) => (1, 0, Some(result.clone())),
        Some(Err(Error { code, text })) => {
            (2, 530, Some(json!({"errorcode": code, "errortext": text})))
        }
    };
    Ok(json!({
        "jobid": id,
        "accountid": job.account,
        "jobstatus": status,
        "jobprocstatus": 0,
        "jobresultcode": code,
        "jobresulttype": result.as_ref().map(|_| "object"),
        "jobresult": result,
    }))
}
