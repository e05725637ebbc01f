"""Read and work a widget on a page."""


class Explorer:
    """An explorer or a view as its reader sees it."""

    def __init__(self, root):
        self.root = root

    def settle(self):
        self.root.and_(self.root.page.locator('[aria-busy="false"]')).wait_for()
        assert "The widget failed" not in self.error()

    def control(self, name):
        return self.root.locator(f'.kl-control[data-name="{name}"]')

    def choices(self):
        """The options of each control that is not a slider."""
        return dict(
            self.root.locator(".kl-control:has(.kl-options)").evaluate_all(
                """all => all.map(
                    c => [c.dataset.name, [...c.querySelectorAll("input")].map(i => i.value)])"""
            )
        )

    def sliders(self):
        """The last position of each slider."""
        return dict(
            self.root.locator(".kl-control:has(.kl-slider)").evaluate_all(
                """all => all.map(c => [c.dataset.name, Number(c.querySelector("input").max)])"""
            )
        )

    def heading(self):
        return self.root.locator(".kl-heading").text_content()

    def chosen(self, name):
        return self.control(name).locator("input:checked").get_attribute("value")

    def choose(self, name, option):
        self.control(name).get_by_role("radio", name=str(option), exact=True).check()
        self.settle()

    def slide(self, name, value):
        self.control(name).locator("input").fill(str(value))
        self.settle()

    def panel(self, name):
        return self.root.locator(f'.kl-panel[data-name="{name}"]')

    def point(self, name, index):
        self.panel(name).locator(f'[data-index="{",".join(map(str, index))}"]').hover()

    def values(self, name, only=""):
        """The number in each cell of a panel, by index."""
        cells = self.panel(name).locator(f".kl-cell{only}")
        pairs = cells.evaluate_all("all => all.map(c => [c.dataset.index, c.textContent])")
        return {tuple(map(int, index.split(","))): read(text) for index, text in pairs}

    def lit(self, name):
        return set(self.values(name, ".kl-lit"))

    def written_sum(self):
        """The factors of each term, and the total."""
        terms, total = self.root.locator(".kl-sum").text_content().split(" = ")
        return [tuple(map(read, term.split("·"))) for term in terms.split(" + ")], read(total)

    def press(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()

    def framed(self, name):
        """The cells inside the sliding frame, once it has come to rest."""
        script = """async (panel) => {
            await Promise.all(panel.getAnimations({ subtree: true }).map((a) => a.finished));
            const inside = (cell) => {
                const frame = cell.parentElement.querySelector(".kl-window");
                const [a, b] = [cell, frame].map((node) => node?.getBoundingClientRect());
                return b && a.left >= b.left && a.right <= b.right && a.top >= b.top
                    && a.bottom <= b.bottom;
            };
            return [...panel.querySelectorAll(".kl-cell")].filter(inside).map(c => c.dataset.index);
        }"""
        return {tuple(map(int, index.split(","))) for index in self.panel(name).evaluate(script)}

    def error(self):
        return "\n".join(self.root.get_by_role("alert").all_text_contents())


def read(text):
    return float(text.replace("−", "-")) if text else None
