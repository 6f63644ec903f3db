"""The record of a deployment that another machine made, rebuilt from its service and from tags."""

from collections.abc import Iterator
from typing import Any

from dlc.aws.calls import Call
from dlc.aws.session import Aws
from dlc.errors import BadInput
from dlc.ship import resources
from dlc.ship.containers.workload import FETCHER, SERVER, Download
from dlc.ship.deployment import Deployment, Resource
from dlc.ship.ecs import requests, rollout
from dlc.ship.ecs.account import CLUSTER
from dlc.ship.ecs.network import SECURITY_GROUP
from dlc.ship.ecs.requests import Document
from dlc.ship.ecs.service import Service
from dlc.ship.plan import owner_of

Tagged = Iterator[tuple[Resource, Any]]


def discover(aws: Aws, name: str) -> Deployment | None:
    clusters = (arn.rpartition("/")[2] for arn in Call("ecs", "ListClusters").items(aws, "clusterArns"))
    described = {cluster: Service(aws, cluster, name).describe() for cluster in clusters}
    ours = {cluster: live for cluster, live in described.items() if live and owner_of(live.get("tags", ())) == name}
    if len(ours) > 1:
        raise BadInput(f"'{name}' runs in each of {', '.join(ours)}.", "Run its `dlc deploy` here, with --cluster.")
    if not ours:
        return None
    ((cluster, live),) = ours.items()
    definition = Call("ecs", "DescribeTaskDefinition", {"taskDefinition": live["taskDefinition"]}).send(aws)
    containers = {each["name"]: each for each in definition["taskDefinition"]["containerDefinitions"]}
    log_group = containers[SERVER]["logConfiguration"]["options"]["awslogs-group"]
    model = Download.source_in(containers[FETCHER]["command"]) if FETCHER in containers else ""
    network = live["networkConfiguration"]["awsvpcConfiguration"]
    tagged = [
        *_cluster(aws, cluster),
        *_security_groups(aws, network["securityGroups"]),
        *_roles(aws, definition["taskDefinition"]),
        *_bucket(aws, name),
    ]
    owned = [resource for resource, tags in tagged if owner_of(tags) == name]
    if resources.owns_log_group(aws, name, log_group):
        owned.append(Resource(kind=resources.LOG_GROUP, id=log_group))
    owned += resources.uploads_among(name, [model])
    return Deployment(
        name=name,
        platform="ecs",
        region=aws.region,
        profile=aws.profile,
        account=aws.account,
        image=containers[SERVER]["image"],
        model=model,
        complete=True,
        resources=(
            *owned,
            rollout.task_definition_resource(live["taskDefinition"]),
            Resource(kind=rollout.SERVICE, id=name, parent=cluster),
            *_autoscaler(Service(aws, cluster, name)),
        ),
        details={"cluster": cluster, "log_group": log_group, "public": network["assignPublicIp"] == "ENABLED"},
    )


def _cluster(aws: Aws, name: str) -> Tagged:
    for found in Call("ecs", "DescribeClusters", {"clusters": [name], "include": ["TAGS"]}).send(aws)["clusters"]:
        yield Resource(kind=CLUSTER, id=name), found.get("tags", ())


def _security_groups(aws: Aws, ids: list[str]) -> Tagged:
    for group in Call("ec2", "DescribeSecurityGroups", {"GroupIds": ids}).items(aws, "SecurityGroups"):
        resource = Resource(kind=SECURITY_GROUP, id=group["GroupName"], parent=group["VpcId"], versioned=True)
        yield resource, group.get("Tags", ())


def _roles(aws: Aws, definition: Document) -> Tagged:
    for arn in filter(None, (definition["executionRoleArn"], definition.get("taskRoleArn"))):
        name = arn.rpartition("/")[2]
        if name.startswith("dlc-") and (found := Call("iam", "GetRole", {"RoleName": name}).find(aws)):
            yield Resource(kind=resources.ROLE, id=name), found["Role"].get("Tags", ())


def _bucket(aws: Aws, deployment: str) -> Tagged:
    name = resources.bucket_name(aws, deployment)
    if found := Call("s3", "GetBucketTagging", {"Bucket": name}).find(aws):
        yield Resource(kind=resources.BUCKET, id=name), found["TagSet"]


def _autoscaler(service: Service) -> Iterator[Resource]:
    target = requests.scalable_service(service.cluster, service.name)
    query = {"ServiceNamespace": "ecs", "ResourceId": target["ResourceId"], "PolicyNames": [service.name]}
    if Call("application-autoscaling", "DescribeScalingPolicies", query).send(service.aws)["ScalingPolicies"]:
        yield rollout.autoscaler_resource(service)
