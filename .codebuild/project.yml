AWSTemplateFormatVersion: "2010-09-09"
Description: A CodeBuild project that runs dlc for pull requests, the main branch and every night.

Parameters:
  Repository:
    Type: String
    Description: The HTTPS address of the GitHub repository. CodeBuild must be connected to GitHub already.
  MainBranch:
    Type: String
    Default: main
  Registry:
    Type: String
    Default: ecr
    Description: Where to publish. `ecr` is this account's, and an empty value is nowhere.
  Builder:
    Type: String
    Default: ""
    Description: A buildx builder that the build image knows, in place of the engine's own.
  GitHubTokenArn:
    Type: String
    Default: ""
    Description: A Secrets Manager secret that may read pull requests. A private repository needs one.

Conditions:
  HasToken: !Not [!Equals [!Ref GitHubTokenArn, ""]]

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    Properties:
      LifecycleConfiguration:
        Rules:
          - {Status: Enabled, ExpirationInDays: 60, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}

  BuildRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: codebuild.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: build
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogGroup", "logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/codebuild/${AWS::StackName}*
              - Effect: Allow
                Action: ["s3:GetObject", "s3:GetObjectVersion", "s3:PutObject", "s3:ListBucket", "s3:GetBucketAcl", "s3:GetBucketLocation"]
                Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
              - Effect: Allow
                Action:
                  - codebuild:StartBuild
                  - codebuild:StopBuild
                  - codebuild:RetryBuild
                  - codebuild:BatchGetBuilds
                  - codebuild:BatchGetBuildBatches
                  - codebuild:ListBuildBatchesForProject
                  - codebuild:StopBuildBatch
                Resource: !Sub arn:${AWS::Partition}:codebuild:${AWS::Region}:${AWS::AccountId}:project/${AWS::StackName}
              - Effect: Allow
                Action: ["codebuild:CreateReportGroup", "codebuild:CreateReport", "codebuild:UpdateReport", "codebuild:BatchPutTestCases"]
                Resource: !Sub arn:${AWS::Partition}:codebuild:${AWS::Region}:${AWS::AccountId}:report-group/${AWS::StackName}-*
              - Effect: Allow
                Action: ecr:GetAuthorizationToken
                Resource: "*"
              - Effect: Allow
                Action:
                  - ecr:BatchCheckLayerAvailability
                  - ecr:BatchGetImage
                  - ecr:CompleteLayerUpload
                  - ecr:CreateRepository
                  - ecr:DescribeRepositories
                  - ecr:GetDownloadUrlForLayer
                  - ecr:InitiateLayerUpload
                  - ecr:PutImage
                  - ecr:UploadLayerPart
                Resource: !Sub arn:${AWS::Partition}:ecr:${AWS::Region}:${AWS::AccountId}:repository/*llamacpp*
              - !If
                - HasToken
                - {Effect: Allow, Action: "secretsmanager:GetSecretValue", Resource: !Ref GitHubTokenArn}
                - !Ref AWS::NoValue

  Project:
    Type: AWS::CodeBuild::Project
    Properties:
      Name: !Ref AWS::StackName
      ServiceRole: !GetAtt BuildRole.Arn
      TimeoutInMinutes: 480
      Source:
        Type: GITHUB
        Location: !Ref Repository
        BuildSpec: .codebuild/buildspec.yml
        GitCloneDepth: 0
        ReportBuildStatus: true
      Artifacts: {Type: S3, Location: !Ref Bucket, Path: reports, NamespaceType: BUILD_ID}
      BuildBatchConfig:
        ServiceRole: !GetAtt BuildRole.Arn
        TimeoutInMins: 480
      Environment:
        Type: LINUX_CONTAINER
        Image: aws/codebuild/standard:7.0
        ComputeType: BUILD_GENERAL1_LARGE
        PrivilegedMode: true
        EnvironmentVariables:
          - {Name: DLC_MAIN_BRANCH, Value: !Ref MainBranch}
          - {Name: DLC_REGISTRY, Value: !Ref Registry}
          - {Name: DLC_BUILDER, Value: !Ref Builder}
          - {Name: DLC_COMPILER_CACHE, Value: !Sub "s3://${Bucket}/compiler-cache"}
          - !If
            - HasToken
            - {Name: GITHUB_TOKEN, Type: SECRETS_MANAGER, Value: !Ref GitHubTokenArn}
            - !Ref AWS::NoValue
      Triggers:
        Webhook: true
        BuildType: BUILD_BATCH
        # A build runs the pull request's own code with this role.
        PullRequestBuildPolicy:
          RequiresCommentApproval: FORK_PULL_REQUESTS
        FilterGroups:
          - - {Type: EVENT, Pattern: "PULL_REQUEST_CREATED, PULL_REQUEST_UPDATED, PULL_REQUEST_REOPENED"}
            - {Type: FILE_PATH, Pattern: '^(?!docs/|.*\.md$)'}
          - - {Type: EVENT, Pattern: PUSH}
            - {Type: HEAD_REF, Pattern: !Sub "^refs/heads/${MainBranch}$"}
            - {Type: FILE_PATH, Pattern: '^(?!docs/|.*\.md$)'}

  NightlyRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: scheduler.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: start
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: "codebuild:StartBuildBatch", Resource: !GetAtt Project.Arn}

  Nightly:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: cron(23 3 * * ? *)
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Sub arn:${AWS::Partition}:scheduler:::aws-sdk:codebuild:startBuildBatch
        RoleArn: !GetAtt NightlyRole.Arn
        Input: !Sub '{"ProjectName": "${Project}", "EnvironmentVariablesOverride": [{"Name": "DLC_NIGHTLY", "Value": "true"}]}'
