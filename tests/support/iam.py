"""Credentials that MinIO limits to the policy in the docs."""

import json

import botocore.session
import pytest

from tests.support.docs import snippets
from tests.support.servers import ON_SEAWEEDFS


def role(bucket, without=(), policy=None):
    """Environment variables for a role with the documented policy, less some actions."""
    if ON_SEAWEEDFS:
        pytest.skip("only MinIO issues credentials for a policy")
    policy = json.loads((policy or snippets("docs/stores/s3.md", "json")[0]).replace("BUCKET", bucket.name))
    for statement in policy["Statement"]:
        statement["Action"] = [action for action in statement["Action"] if action not in without]
    policy["Statement"] = [statement for statement in policy["Statement"] if statement["Action"]]
    sts = botocore.session.get_session().create_client("sts", endpoint_url=bucket.endpoint)
    keys = sts.assume_role(RoleArn="arn:minio:iam:::role/test", RoleSessionName="test", Policy=json.dumps(policy))
    return {
        "AWS_ACCESS_KEY_ID": keys["Credentials"]["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["Credentials"]["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["Credentials"]["SessionToken"],
    }
