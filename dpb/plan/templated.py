"""Mistakes in `templated_params` and `templated_vars` that show before they are rendered."""

from collections.abc import Iterator

from dpb.errors import Problems, did_you_mean
from dpb.runtime.templated import SECRET_WORDS, TEMPLATE_NAMES
from dpb.spec.entrypoints import read_definitions
from dpb.spec.project import Project
from dpb.spec.settings import Settings
from dpb.spec.shapes import Text

AIRFLOW_NAMES = """
    asset_state_store conn loop partition_date
    dag dag_run ds_nodash exception expanded_ti_count inlet_events inlets macros
    map_index_template outlet_events outlets params partition_key prev_data_interval_end_success
    prev_data_interval_start_success prev_end_date_success prev_start_date_success reason start_date task
    task_instance task_instance_key_str task_reschedule_count task_state_store templates_dict test_mode ti
    triggering_asset_events try_number ts ts_nodash ts_nodash_with_tz var
"""


def texts_in(value: object) -> Iterator[Text]:
    if isinstance(value, Text):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def check_templates(
    project: Project, settings: Settings, templates: object, problems: Problems, in_container: bool = False
) -> None:
    known = {*TEMPLATE_NAMES, *(AIRFLOW_NAMES.split() if settings.orchestrator == "airflow" else ())}
    if file := settings.macros:
        macros = read_definitions(project.root, "", file, "macros", file.at, problems)
        known |= {*macros.functions, *macros.other_names} if macros else {"*"}
    for text in texts_in(templates):
        import jinja2.meta

        try:
            names = jinja2.meta.find_undeclared_variables(jinja2.Environment().parse(text))
        except jinja2.TemplateSyntaxError as error:
            problems.error(text.at, f"this is not a valid template: {error.message}")
            continue
        for name in names - known if "*" not in known else ():
            fix = did_you_mean(name, known) or "; define it in the file that macros names"
            problems.error(text.at, f"a template knows no {name}{fix}")
        if in_container and SECRET_WORDS.search(text):
            problems.error(
                text.at, "a container's params are on its command line; give a secret under container"
            )
