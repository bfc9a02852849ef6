"""Why a service would refuse a request.

Each wire's module has `for_sdk`, the body less what this host takes beyond the SDK's types, and `check`.
"""
