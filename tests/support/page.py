"""What the page of `stats --html` and `replay --html` holds."""

from html.parser import HTMLParser


class Parsed(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def stands_alone(self):
        loading = {"script", "img", "link", "iframe"}
        return not any(tag in loading or attributes.keys() & {"src", "href"} for tag, attributes in self.tags)

    @property
    def folds(self):
        return sum(attributes.get("class") == "fold" for _, attributes in self.tags)

    @property
    def lines(self):
        """How many points each line of the charts has."""
        return [len(attributes["points"].split()) for tag, attributes in self.tags if tag == "polyline"]
