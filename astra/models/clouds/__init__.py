"""The addresses and logins of Azure, Amazon Bedrock and Vertex AI."""
