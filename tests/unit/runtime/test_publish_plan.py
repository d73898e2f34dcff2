"""The publisher's plan, from a made-up observation."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from dpb.runtime.digests import digest_of
from dpb.runtime.publishing.observe import BuiltTable, Observation
from dpb.runtime.publishing.plan import plan_publish
from dpb.runtime.publishing.request import Mode, Request
from dpb.runtime.publishing.views import Action
from dpb.runtime.records.tables import Build, MadeView, State
from dpb.runtime.warehouses.catalog import Column, ColumnType, Dependent, Grant, Kind, Place, Relation
from dpb.runtime.warehouses.duckdb.dialect import DuckDBDialect
from dpb.runtime.warehouses.grants import Access, grant_changes
from dpb.runtime.warehouses.postgres.dialect import PostgresDialect
from dpb.runtime.warehouses.store import Shelf, Slot

POSTGRES = PostgresDialect("shop")
PORT_VIEW = Place("p_v1", "t")
UNMASKED_VIEW = Place("p_dpb", "p_v1__t")


def request(pii=(), mode=Mode.PUBLISH, keep=1, **port):
    view = {"name": "t", "table": "t", "commit": "copy", "copy": "p_v1__t"}
    ports = [{"name": "p_v1", "views": [view], "readers": ["analyst"], **port}]
    return Request(mode, "p", "p_dpb", "r1", datetime.now(UTC), ports, {"t": list(pii)}, keep=keep)


def with_table(seen, **types):
    build = Build(
        "t", "r1", State.PASSED, build_id=str(len(seen.generations)), schema_name="a", identifier="t"
    )
    columns = [Column(name, ColumnType(kind)) for name, kind in types.items()]
    built = BuiltTable(Relation(build.place, Kind.TABLE), columns)
    return replace(seen, builds={"t": build}, built={"t": built}, roles=frozenset({"analyst", "support"}))


def after(plan):
    """What the warehouse holds once the plan is applied."""
    generations = [generation for generation in plan.generations if generation.is_kept]
    stored = frozenset(column.stored_as for copy in plan.copies for column in copy.columns)
    return Observation(
        generations=generations,
        relations={view.place: Relation(view.place, Kind.VIEW, view.comment) for view in plan.views},
        columns={
            view.place: [Column(column.name, column.type) for column in view.columns] for view in plan.views
        },
        made_views={
            view.place: MadeView(*view.place, digest_of(view.query), view.masks, digest_of(""))
            for view in plan.views
        },
        shelves={"t": Shelf([Slot(number, True, []) for number in (1, 2, 3)], stored)},
    )


def published(asked, seen=None, dialect=POSTGRES, **types):
    return plan_publish(asked, with_table(seen or Observation(), **types), dialect)


def actions(plan):
    return {change.place: change.action for change in plan.view_changes}


def test_a_publish_that_changes_no_column_replaces_no_view_and_takes_the_slots_in_turn():
    plan = published(request(), id="int")
    slots = []
    for _ in range(4):
        plan = published(request(), after(plan), id="int")
        assert plan.view_changes == []
        slots += [load.copy.slot for load in plan.loads]
    assert slots == [2, 3, 1, 2]


def test_where_copies_are_tables_only_the_unmasked_view_moves():
    dialect = DuckDBDialect("shop")
    plan = published(request(), after(published(request(), dialect=dialect, id="int")), dialect, id="int")
    assert actions(plan) == {UNMASKED_VIEW: Action.REPLACE}


@pytest.mark.parametrize(
    ("types", "action", "order"),
    [
        ({"new": "int", "id": "int", "note": "text"}, Action.REPLACE, ["id", "note", "new"]),
        ({"id": "bigint", "note": "text"}, Action.RECREATE, ["id", "note"]),
        ({"note": "text"}, Action.RECREATE, ["note"]),
    ],
)
def test_only_an_added_column_keeps_a_readers_view(types, action, order):
    seen = after(published(request(), id="int", note="text"))
    plan = published(request(), seen, **types)
    assert actions(plan) == {UNMASKED_VIEW: action, PORT_VIEW: action}
    [view] = plan.generations[0].views
    assert ([column.name for column in view.view_columns], view.built_order) == (order, list(types))

    board = Dependent(Place("bi", "board"), "the view bi.board", "", frozenset({"id"}))
    refusals = published(request(), replace(seen, dependents={PORT_VIEW: [board]}), **types).refusals
    assert [reason.partition(",")[0] for reason in refusals] == ["the view bi.board reads p_v1.t"] * (
        action == Action.RECREATE
    )


def test_a_column_that_loses_its_mask_is_stored_anew_and_older_rows_keep_theirs():
    masked = published(request(["contact"]), contact="text")
    plan = published(request(), after(masked), contact="text")
    new, old = (generation.copies["t"].columns[0] for generation in plan.generations)
    assert (new.is_pii, old.stored_as, old.is_pii) == (False, "contact", True)
    assert new.stored_as != old.stored_as


def test_each_try_at_a_generation_stores_a_column_of_one_type_in_one_place():
    def stored_as(seen, kind):
        return published(request(), seen, id=kind).loads[0].copy.columns[0].stored_as

    seen = after(published(request(), id="int"))
    first_try = stored_as(seen, "bigint")
    shelf = seen.shelves["t"]
    failed = replace(seen, shelves={"t": Shelf(shelf.slots, shelf.columns | {first_try})})
    assert stored_as(failed, "bigint") == first_try
    assert stored_as(failed, "text") not in (first_try, "id")


def test_access_alone_gains_masks_lifts_none_and_loads_nothing():
    seen = after(published(request(["a"]), a="text", b="text"))
    plan = published(request(["b"], Mode.ACCESS), seen, a="text", b="text")
    assert [column.is_masked for column in plan.generations[0].views[0].view_columns] == [True, True]
    assert (plan.loads, actions(plan)) == ([], {PORT_VIEW: Action.REPLACE})


def renamed(asked, table):
    """The same view, on a table of another name."""
    [port] = asked.ports
    views = [view | {"table": table} for view in port["views"]]
    return replace(asked, ports=[port | {"views": views}], pii={table: asked.pii["t"]})


def masked_columns(plan):
    return [column.name for column in plan.generations[0].views[0].view_columns if column.is_masked]


def test_a_later_mark_masks_the_generation_that_it_reaches():
    seen = after(published(request(), id="int", contact="text"))
    restricting = replace(request(mode=Mode.RESTRICT), time=seen.current.published_at.replace(year=3000))
    assert masked_columns(plan_publish(restricting, seen, POSTGRES)) == []
    seen = replace(seen, later_pii={1: {"t": {"contact"}}})
    assert masked_columns(plan_publish(restricting, seen, POSTGRES)) == ["contact"]


def test_a_new_mark_reaches_a_view_whose_table_has_since_been_renamed():
    seen = after(published(request(), id="int", email="text"))
    asked = renamed(request(["email"], Mode.RESTRICT), "clients")
    assert masked_columns(plan_publish(asked, seen, POSTGRES)) == ["email"]


def test_a_consumer_that_has_left_does_not_block_a_publish_that_keeps_its_generation():
    first = published(request(consumers=["c"], pii_consumers=["c"]), id="int")
    holder = Dependent(Place("c_dpb", "t"), "the view c_dpb.t", "", frozenset({"id"}))
    seen = replace(
        after(first),
        builds=with_table(Observation(), id="int").builds,
        built=with_table(Observation(), id="int").built,
        roles=frozenset({"analyst"}),
        intact_copies=frozenset({"t"}),
        dependents={Place("p_dpb", "_unmasked1_p_v1__t"): [holder]},
    )
    plan = plan_publish(replace(request(), keeps_unchanged=True), seen, POSTGRES)
    assert (plan.refusals, plan.view_changes, plan.generations[0].number) == ([], [], 1)


def test_a_rollback_leaves_out_a_live_view_whose_table_is_gone():
    def with_live_view(asked, table):
        [port] = asked.ports
        live = {"name": "now", "table": table, "commit": "live", "copy": "p_v1__now"}
        return replace(asked, ports=[port | {"views": [*port["views"], live]}], pii={"t": [], table: []})

    seen = Observation()
    for _ in range(2):
        seen = with_table(seen, id="int")
        builds = {"t": seen.builds["t"], "old": replace(seen.builds["t"], table_name="old")}
        seen = replace(seen, builds=builds, built=dict.fromkeys(builds, seen.built["t"]))
        seen = after(plan_publish(with_live_view(request(), "old"), seen, POSTGRES))
    plan = published(with_live_view(request(mode=Mode.ROLLBACK), "new"), seen, id="int")
    assert plan.warnings == ["p_v1.now is gone until the next publish: generation 1 lacks it"]


def test_after_a_failure_no_one_gains_access():
    seen = after(published(request(["a"]), a="text"))
    plan = published(request(["a"], Mode.RESTRICT, pii_readers=["support", "ghost"]), seen, a="text")
    assert plan.access[PORT_VIEW] == Access(granted=set(), kept={"analyst", "support"})
    assert plan.generations[0].views[0].pii_readers == []


def test_a_table_that_has_not_passed_is_refused():
    seen = with_table(Observation(), id="int")
    seen = replace(seen, builds={"t": replace(seen.builds["t"], state=State.BUILT)})
    assert plan_publish(request(), seen, POSTGRES).refusals == [
        "the table t has not passed its checks: it is built in the run r1. Run the whole product."
    ]


def test_every_grant_that_is_not_wanted_as_it_stands_is_revoked():
    held = [Grant(None, True), Grant("analyst", False), Grant("support", True)]
    wanted = Access(granted={"analyst", "etl"}, kept={"support", "stranger"})
    changes = grant_changes({PORT_VIEW: wanted}, {PORT_VIEW: held}, "etl")
    assert changes.revoked == [(PORT_VIEW, None), (PORT_VIEW, "analyst")]
    assert changes.granted == [(PORT_VIEW, "analyst")]
    assert changes.withheld == [(PORT_VIEW, "stranger")]
