from argparse import ArgumentParser, Namespace

from dlc.cli import options


def configure(parser: ArgumentParser) -> None:
    options.add_buildspec(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    images = [plan.describe() for plan in options.plans(args)]
    if args.json:
        options.print_json({"images": images})
        return
    for image in images:
        print(image.pop("name"))
        image["labels"] = [f"{name}={value}" for name, value in image["labels"].items()]
        for key, value in image.items():
            if key in ("variants", "tools", "packages"):
                value = " ".join(value)
            for index, line in enumerate(value if isinstance(value, list) else filter(None, [value])):
                print(f"  {'' if index else key.replace('_', ' '):<19}{line}")
