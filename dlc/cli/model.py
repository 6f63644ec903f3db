import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from dlc.cli import options
from dlc.engine.client import Engine
from dlc.errors import BadInput
from dlc.models import archive, bake, folder, layout
from dlc.models.pack import SPLIT_MEGABYTES, Packed, PackOptions, pack
from dlc.progress import Progress

Delivery = Callable[[Packed], str]
"""Puts a packed model somewhere, and says where. Making one checks the place, before any long work."""


def configure(parser: ArgumentParser) -> None:
    summary = "turn a hub id, a folder or a GGUF into a model that the image serves"
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parser = actions.add_parser("pack", help=summary, description=summary)
    parser.add_argument("source", metavar="SOURCE", help="organization/name[:QUANT or :FILE], a folder or a GGUF")
    options.add_json(parser)

    add = parser.add_argument_group("what to make").add_argument
    add("--quant", metavar="Q", help="such as Q4_K_M, Q8_0 or F16 (default: Q8_0 from weights; a GGUF stays as it is)")
    add("--imatrix", metavar="FILE", type=Path, help="an importance matrix for the quantizer")
    add("--revision", metavar="REV", help="a branch, tag or commit of the hub repository")
    add("--base", metavar="MODEL", help="a LoRA adapter's base model (default: the one that it names)")
    add("--no-projector", action="store_true", help="leave out the vision or audio projector")
    split = f"{SPLIT_MEGABYTES // 1000}G"
    add("--split-size", metavar="SIZE", default=split, help="the largest file, or 'none' (default: %(default)s)")

    add = parser.add_argument_group("where to put it").add_argument
    add("--out", metavar="DIR_OR_S3", help="a folder, or s3://bucket/prefix/")
    add("--archive", action="store_true", help=f"write one {archive.ARCHIVE_NAME}")
    add("--replace", action="store_true", help="delete the other GGUFs that --out holds")
    add("--kms-key", metavar="KEY", help="encrypt the S3 objects with this KMS key")
    add("--region", help="the AWS region")
    add("--profile", help="the AWS profile")
    add("--bake", metavar="IMAGE", help="add the model to this image, as a layer of its own")
    add("--tag", metavar="REF", help="the name of the image that --bake makes")


def run(args: Namespace) -> None:
    progress = Progress()
    settings = PackOptions(
        quant=args.quant,
        revision=args.revision,
        split_megabytes=megabytes(args.split_size),
        projector=not args.no_projector,
        base=args.base,
        importance=args.imatrix,
    )
    deliveries = _deliveries(args, progress)
    packed = pack(args.source, progress, settings)
    places = {key: deliver(packed) for key, deliver in deliveries.items()}
    sizes = {file.name: file.size for file in packed.stored_files}
    if args.json:
        listing = [{"name": name, "bytes": size} for name, size in sizes.items()]
        facts = packed.facts and asdict(packed.facts)
        options.print_json({"out": None, "image": None, **places, "files": listing, "model": facts})
        return
    what = f"the {packed.facts.task} model ({packed.facts.architecture})" if packed.facts else "the adapter"
    print(f"Packed {what} into {' and '.join(places.values())}:")
    for name, size in sizes.items():
        print(f"  {name}, {size / 1e6:,.1f} MB")


def megabytes(text: str) -> int | None:
    if text.strip().lower() in ("none", "0"):
        return None
    size = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([MG])B?", text.strip(), re.IGNORECASE | re.ASCII)
    if not size or not 1 <= (count := round(float(size[1]) * (1000 if size[2] in "gG" else 1))) <= 1_000_000:
        raise BadInput(f"--split-size cannot be '{text}'.", "Write a size from 1M to 1000G, such as 5G, or 'none'.")
    return count


def _deliveries(args: Namespace, progress: Progress) -> dict[str, Delivery]:
    out = (args.out or "").strip()
    in_s3 = out.lower().startswith("s3:")
    if not out and not args.bake:
        raise BadInput("The model has nowhere to go.", "Pass --out with a folder or s3://bucket/prefix/, or --bake.")
    if bool(args.bake) != bool(args.tag):
        raise BadInput("--bake and --tag go together.", "For example: --bake dlc/llamacpp:cpu --tag my-model:1")
    if (args.archive or args.replace) and not out:
        raise BadInput("--archive and --replace apply to --out.", "Pass --out, or leave them out.")
    if args.kms_key and not in_s3:
        raise BadInput("--kms-key applies only to S3.", "Give --out an s3:// address, or leave out the key.")
    if layout.is_gguf(out) or ("://" in out and not in_s3):
        raise BadInput(
            f"--out cannot be {out}.", "Give a folder, or s3://bucket/prefix/: a model may be several files."
        )
    is_archive = out.lower().endswith((".tar.gz", ".tgz"))
    if args.archive and not is_archive:
        out, is_archive = f"{out.rstrip('/')}/{archive.ARCHIVE_NAME}", True
    deliveries = {}
    if out:
        deliveries["out"] = (_to_s3 if in_s3 else _to_disk)(out, is_archive, args, progress)
    if args.bake:
        deliveries["image"] = _to_image(args.bake, args.tag, progress)
    return deliveries


def _to_disk(out: str, is_archive: bool, args: Namespace, progress: Progress) -> Delivery:
    path, source = Path(out).expanduser(), Path(args.source.strip()).expanduser()
    folder.check_folder(path.parent if is_archive else path)
    if args.replace and _holds_part_of(path, source):
        raise BadInput(f"--replace could delete the source, which is in {path}.", "Give --out another folder.")

    def deliver(packed: Packed) -> str:
        if is_archive:
            with progress.step(f"Writing {path}") as update:
                archive.write_archive(packed.files, path, update)
        else:
            folder.save(packed, path, progress, replace=args.replace)
        return str(path)

    return deliver


def _holds_part_of(out: Path, source: Path) -> bool:
    """The source may be the folder above, or lead there by a link."""
    if not source.exists():
        return False
    ggufs = layout.local_ggufs(source)
    folders = [source, *(file.parent for file in ggufs), *(file.resolve().parent for file in ggufs)]
    return out.resolve() in (each.resolve() for each in folders)


def _to_s3(out: str, is_archive: bool, args: Namespace, progress: Progress) -> Delivery:
    from dlc.aws.s3 import Location  # boto3 is slow to import
    from dlc.aws.session import Aws
    from dlc.models import bucket

    place, aws = Location.parse(out), Aws(args.region, args.profile)
    bucket.check_bucket(aws, place)

    def deliver(packed: Packed) -> str:
        if is_archive:
            bucket.upload_archive(packed, aws, place, progress, kms_key=args.kms_key)
            return str(place)
        bucket.upload(packed, aws, place, progress, kms_key=args.kms_key, replace=args.replace)
        return str(place.as_prefix())

    return deliver


def _to_image(reference: str, tag: str, progress: Progress) -> Delivery:
    engine = Engine()
    base = bake.base_for(engine, reference, tag)

    def deliver(packed: Packed) -> str:
        bake.bake(engine, packed, base, tag, progress)
        return tag

    return deliver
