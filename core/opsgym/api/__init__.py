"""The REST API's request and response models, which the gateway, the clients and the stores share."""
