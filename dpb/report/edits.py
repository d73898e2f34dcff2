"""Which edits can have reached the columns of a table."""

from dpb.report.recipes import Recipes
from dpb.report.survey import Survey


class Edits:
    def __init__(self, old: Survey, new: Survey) -> None:
        self.old, self.new = old, new
        self.old_recipes, self.new_recipes = Recipes(old), Recipes(new)
        self.known: dict[str, list[str]] = {}

    def reaching(self, table: str) -> list[str]:
        """What was edited in the table and above it, nearest first."""
        found, seen, pending = [], {table}, [table]
        for key in pending:  # which grows
            found += self.edits_of(key)
            for parent in self.new_recipes.parents(key):
                if parent not in seen and not self.is_pinned(parent):
                    seen.add(parent)
                    pending.append(parent)
        return list(dict.fromkeys(found))

    def edits_of(self, key: str) -> list[str]:
        if key not in self.known:
            before, after = self.old_recipes.of(key), self.new_recipes.of(key)
            parts = [part for part in after | before if before.get(part) != after.get(part)]
            self.known[key] = parts[:1] if self.new.label(key) in parts else parts  # the rest follows from it
        return self.known[key]

    def is_pinned(self, key: str) -> bool:
        """Whether its names and types are enforced, and as they were: nothing above it then gets past."""
        if key not in self.old.tables or key not in self.new.tables:
            return False
        if not (self.new.details.of(key).has_enforced_contract or not self.new.tables[key].node):
            return False
        before, after = (
            [
                (name, one.is_type_enforced and one.type)
                for name, one in side.shape(side.tables[key]).columns.items()
            ]
            for side in (self.old, self.new)
        )
        return before == after and bool(after) and all(sql_type for _, sql_type in after)
