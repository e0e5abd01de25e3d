"""One DAG for each kind of question. What gets past it writes a line in a file named after the run."""

import json
import os
from datetime import timedelta
from pathlib import Path

import airflow
from airflow.providers.standard.operators import hitl
from airflow.sdk import DAG, Param, get_current_context, task

IS_3_1 = airflow.__version__.startswith("3.1.")


def write(effect):
    with Path(os.environ["EFFECTS"], get_current_context()["run_id"]).open("a") as log:
        log.write(json.dumps(effect) + "\n")


@task
def act(answer):
    write({"options": answer["chosen_options"], "params": answer["params_input"]})


def ask(name, operator=hitl.ApprovalOperator, **settings):
    with DAG(name, max_active_runs=200, max_active_tasks=200) as dag:
        act(operator(task_id="ask", subject="Scale api?", body="From the nightly check.", **settings).output)
    return dag


def times_out(seconds):
    return {"execution_timeout" if IS_3_1 else "response_timeout": timedelta(seconds=seconds)}


FORM = {"replicas": Param(6, type="integer", minimum=1, maximum=10), "reason": Param("", type="string")}

approval = ask("approval", params=FORM)
one_of = ask("one_of", hitl.HITLOperator, options=["blue", "green"])
many_of = ask("many_of", hitl.HITLOperator, options=["eu", "us", "Reject"], multiple=True)
assigned = ask("assigned", assigned_users=[{"id": "admin", "name": "admin"}])
would_approve = ask("would_approve", defaults="Approve", **times_out(3600))
soon_approves = ask("soon_approves", defaults="Approve", **times_out(15))

if not IS_3_1:

    @task
    def converse():
        answers = [hitl.request_input(subject=subject, options=["Approve", "Reject"]) for subject in ["First?", "Second?"]]
        write(len(answers))

    with DAG("asks_twice") as asks_twice:
        converse()
