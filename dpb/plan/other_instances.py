"""How an instance stands to the others."""

from dpb.spec.project import ProductSpec, Project


def lenders(project: Project, product: ProductSpec) -> list[str]:
    """The prefixes under which a product looks for a port that its own instance has not published."""
    prefixes, seen, name = [project.instance.prefix], set(), product.settings.inputs_from
    while name and name not in seen:
        seen.add(name)
        settings = product.cascade.under(name).settings
        prefixes.append(str(settings.prefix))
        name = settings.inputs_from
    return list(dict.fromkeys(prefixes))[1:]


def differ_in_dbt_files(project: Project) -> bool:
    levels = [*project.instances.values()]
    levels += [one for product in project.products.values() for one in product.file.instances.values()]
    return any(
        one.lines.keys() & {"severity", "commit", "warehouse"}
        or one.dbt.lines.keys() & {"select", "exclude", "external", "vars"}
        for one in levels
    )
