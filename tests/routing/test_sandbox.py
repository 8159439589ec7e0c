"""`agentmesh.testing`, used as a user's tests would use it."""

import pytest

from agentmesh.sdk.errors import BadHandler
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import InvalidMesh
from agentmesh.testing import LATER, CallFailed, MissingFake, Outcome, Sandbox

REFUNDS = """
agents:
  triage:
    handler: refund_desk:triage
    yields: {amount: number}
    can_call:
      - {agent: pay, condition: "amount < limit", call_immediately: true}
      - {agent: clerk, condition: "amount >= limit"}
  clerk:
    agent_type: human
    timeout: 2d
    yields: {approved: boolean}
    can_call: [{agent: transfer, condition: approved}]
  pay: {handler: "refund_desk:pay", timeout: 30}
  transfer: {image: "example.com/transfer:1"}
"""
HANDLERS = """
async def triage(input_data, context):
    return {"amount": input_data["cents"] / 100, "note": "not a yield"}

def pay(input_data, context):
    return {"paid": input_data["amount"], "asked_by": context["sender"]}
"""


@pytest.fixture
def refund(tmp_path):
    (tmp_path / "refunds.yaml").write_text(REFUNDS)
    (tmp_path / "refund_desk.py").write_text(HANDLERS)
    return lambda cents, **fakes: Sandbox(tmp_path / "refunds.yaml", fakes).run(
        {"cents": cents}, context={"limit": 100}
    )


def mesh(**agents):
    return Mesh.model_validate({"name": "test", "agents": agents})


def test_real_handlers_run_unless_faked(refund):
    run = refund(500)
    assert (run.status, run.called) == ("completed", ["triage", "pay"])
    assert run.inputs("pay") == [{"amount": 5}]
    assert run.result == {"pay": {"paid": 5, "asked_by": "triage"}}
    assert run.reply == {"triage": {"amount": 5}, **run.result}


def test_each_mesh_gets_its_own_module_of_a_shared_name(tmp_path):
    for name in ("north", "south"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "mesh.yaml").write_text("agents: {a: {handler: 'branch_office:greet'}}")
        (tmp_path / name / "branch_office.py").write_text(f"greet = lambda input_data, context: {{'from': {name!r}}}")
        assert Sandbox(tmp_path / name / "mesh.yaml").run().result == {"a": {"from": name}}


async def test_async_handlers_run_inside_an_async_test(refund):
    assert refund(500).status == "completed"


def test_a_person_answers_when_the_test_says(refund):
    run = refund(50_000, transfer={"sent": True})
    assert (run.status, run.pending, run.inputs("clerk")) == ("waiting", ["clerk"], [{"amount": 500}])
    with pytest.raises(ValueError, match="`approved` is missing"):
        run.answer("clerk", {})
    run.answer("clerk", {"approved": True}, by="clerk-1")
    assert (run.status, run.result) == ("completed", {"transfer": {"sent": True}})
    assert run.calls[-1].context["reviewed"] == {"amount": 500}
    with pytest.raises(ValueError, match="clerk has no such step"):
        run.answer("clerk", {"approved": False})


def test_time_passes_only_when_the_test_says(refund):
    run = refund(50_000)
    run.wait("47h")
    assert run.status == "waiting"
    run.wait("1h")
    assert run.status == "failed"
    assert run.error.startswith("clerk: nobody answered")


def test_an_agent_that_answers_later_holds_the_reply_and_can_time_out(refund):
    run = refund(500, pay=LATER)
    assert (run.status, run.reply) == ("running", None)
    run.wait(30)
    assert (run.status, run.error) == ("failed", "pay: no answer within the timeout of 30 s")
    run.retry()
    assert run.reply is None
    run.answer("pay", {"paid": 5})
    assert (run.status, run.reply["pay"]) == ("completed", {"paid": 5})


def test_an_exception_is_tried_again_with_the_same_idempotency_key(refund):
    run = refund(500, pay=[ConnectionError("bank is down"), {"paid": 5}])
    first, second = (call.context for call in run.calls[1:])
    assert (run.status, first["attempt"], second["attempt"]) == ("completed", 1, 2)
    assert first["idempotency_key"] == second["idempotency_key"]


@pytest.mark.parametrize(
    ("fake", "calls", "error"),
    [
        (ConnectionError("bank is down"), 3, "pay: ConnectionError: bank is down"),
        (CallFailed("no replica", outcome=Outcome.UNDELIVERABLE), 1, "pay: no replica"),
        (lambda input_data, context: "done", 1, "pay: the answer is str, not a JSON object"),
        ({"at": object()}, 1, "pay: the answer is not JSON: Encoding objects of type object is unsupported"),
    ],
)
def test_failures(refund, fake, calls, error):
    run = refund(500, pay=fake)
    assert (run.status, len(run.inputs("pay")), run.error) == ("failed", calls, error)


def test_an_assertion_in_a_fake_fails_the_test(refund):
    def pay(input_data, context):
        assert input_data["amount"] == 6

    with pytest.raises(AssertionError):
        refund(500, pay=pay)


def test_cancel(refund):
    run = refund(50_000)
    run.cancel("withdrawn")
    assert (run.status, run.pending, run.error) == ("canceled", [], "withdrawn")
    with pytest.raises(ValueError, match="it is canceled"):
        run.cancel()


def test_what_cannot_run_in_memory_needs_a_fake(refund):
    with pytest.raises(MissingFake, match="transfer is a program agent"):
        refund(50_000).answer("clerk", {"approved": True})


def test_a_misspelt_name_is_refused(refund):
    with pytest.raises(ValueError, match="no agent 'triag'; did you mean"):
        refund(500, triag={})
    with pytest.raises(ValueError, match="no agent 'pai'"):
        refund(500).inputs("pai")


def test_a_mesh_with_errors_is_refused():
    with pytest.raises(InvalidMesh, match="nobody"):
        Sandbox(mesh(a={"can_call": [{"agent": "nobody"}]}))


def test_no_run_starts_behind_a_person():
    sandbox = Sandbox(mesh(clerk={"agent_type": "human", "can_call": [{"agent": "pay"}]}, pay={}))
    with pytest.raises(ValueError, match="behind a person"):
        sandbox.run(agent="pay")


def test_a_handler_may_take_the_models_answer():
    fakes = {"a": lambda llm_response, input_data, context: llm_response | input_data}
    assert Sandbox(mesh(a={}), fakes, llm_responses={"a": {"x": 1}}).run({"y": 2}).result == {"a": {"x": 1, "y": 2}}
    with pytest.raises(MissingFake, match="llm_responses"):
        Sandbox(mesh(a={}), fakes).run()


def test_a_class_keeps_one_instance_for_each_session():
    class Counting:
        calls = 0

        def __call__(self, input_data, context):
            self.calls += 1
            return {"calls": self.calls}

    sandbox = Sandbox(mesh(a={"stateful": True}), {"a": Counting})
    assert [sandbox.run(session_id=session).result["a"]["calls"] for session in "xxy"] == [1, 2, 1]


def test_a_handler_that_cannot_be_found_or_called_fails_the_test():
    with pytest.raises(BadHandler, match="no module 'nowhere'"):
        Sandbox(mesh(a={"handler": "nowhere:a"})).run()
    with pytest.raises(BadHandler, match="it must take"):
        Sandbox(mesh(a={}), {"a": lambda input_data: input_data}).run()


def test_narration_adds_what_the_test_says():
    desk = mesh(triage={"narration": "Route leavers to retention."}, retention={})
    narration = {"triage": lambda yields: ["retention"] if yields["leaving"] else []}
    sandbox = Sandbox(desk, {"triage": lambda input_data, context: input_data, "retention": {}}, narration=narration)
    assert sandbox.run({"leaving": True}).called == ["triage", "retention"]
    assert sandbox.run({"leaving": False}).called == ["triage"]


def test_each_run_starts_a_list_of_fakes_anew():
    desk = mesh(desk={"router": {"agents": ["a", "b"]}}, a={"description": "A"}, b={"description": "B"})
    sandbox = Sandbox(desk, {"desk": [{"agent_id": "b", "message": "help"}, {"message": "done"}], "b": {}})
    for run in (sandbox.run(), sandbox.run()):
        assert (run.called, run.reply) == (["desk", "b", "desk"], {"desk": {"message": "done"}})


def test_learned_rates_can_be_given():
    agents = {"s": {"can_call": [{"agent": "a"}, {"agent": "b"}]}, "a": {}, "b": {}}
    learning = Mesh.model_validate({"name": "test", "agents": agents, "manager": {"routing": {"mode": "learning"}}})
    assert Sandbox(learning, {"s": {}, "b": {}}, rates={("s", "a"): 0.2}).run().called == ["s", "b"]
