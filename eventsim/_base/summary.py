"""How objects describe themselves, in a terminal and in a notebook."""

from html import escape


class Summarised:
    """Gives `repr` and a notebook table to a class that can list facts about itself."""

    def facts(self) -> dict[str, str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        facts = "".join(f"\n  {name}: {fact}" for name, fact in self.facts().items())
        return f"<{type(self).__name__}{facts}>"

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{escape(name)}</th><td style="text-align:left">{escape(fact)}</td></tr>'
            for name, fact in self.facts().items()
        )
        return f"<table><caption>{type(self).__name__}</caption>{rows}</table>"
