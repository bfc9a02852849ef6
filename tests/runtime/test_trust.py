"""Company authorities, as the environment names them and as proxies really issue certificates."""

import datetime
import ipaddress
import socket
import ssl
import subprocess
import sys
import threading

import httpx
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nbprovider import ask, errors, set_http_client

pytestmark = pytest.mark.own_transport
PEM, DER = serialization.Encoding.PEM, serialization.Encoding.DER


def sloppy_certificates():
    """An authority and a server's chain, with no key identifiers and no critical constraints."""
    key = ec.generate_private_key(ec.SECP256R1())
    issuer = x509.Name.from_rfc4514_string("CN=Company proxy")
    dates = datetime.datetime(2020, 1, 1), datetime.datetime(2099, 1, 1)

    def issue(subject, extension):
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), *dates
        )
        return builder.add_extension(extension, critical=False).sign(key, hashes.SHA256())

    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    leaf = issue(x509.Name.from_rfc4514_string("CN=server"), names)
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return issue(issuer, x509.BasicConstraints(ca=True, path_length=None)), leaf.public_bytes(PEM) + private


@pytest.fixture
def behind_tls(connect, tmp_path, monkeypatch):
    """Puts a provider behind a company's certificate. Gives the authority and the server's context."""
    authority, chain = sloppy_certificates()
    (tmp_path / "server.pem").write_bytes(chain)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)

    def start(type="openai_compatible"):
        server = connect(type)
        connect.document["provider"][0]["base_url"] = connect.document["provider"][0]["base_url"].replace(
            "http:", "https:"
        )
        connect.configure(max_retries=0)
        server.use_tls(context)
        return authority, context

    return start


@pytest.mark.parametrize("encoding", [PEM, DER])
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_named_authority_is_trusted_once_its_file_is_right(
    behind_tls, tmp_path, monkeypatch, variable, encoding
):
    authority, _ = behind_tls()
    monkeypatch.setenv(variable, str(file := tmp_path / "company.crt"))
    other = trustme.CA().cert_pem.bytes()
    for content, said in ((None, "is missing"), (b"<html>", "holds no cert"), (other, "Add its authority")):
        if content:
            file.write_bytes(content)
        with pytest.raises(errors.Unreachable, match=said) as refused:
            ask("hi")
        assert f"company.crt, which {variable} names" in refused.value.remedy
    file.write_bytes(authority.public_bytes(encoding))
    assert ask("hi").text


def test_a_bundle_adds_to_what_is_trusted(behind_tls, tmp_path, monkeypatch):
    (tmp_path / "company.pem").write_bytes(behind_tls()[0].public_bytes(PEM))
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "other.pem"))
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "gone.pem"))
    assert ask("hi").text


@pytest.mark.parametrize("setting", ["variable", "profile"])
@pytest.mark.parametrize("type", ["bedrock", "openai_compatible"])
def test_the_aws_bundle_serves_bedrock_alone(behind_tls, home, monkeypatch, setting, type):
    (home / "company.pem").write_bytes(behind_tls(type)[0].public_bytes(PEM))
    if setting == "variable":
        monkeypatch.setenv("AWS_CA_BUNDLE", str(home / "company.pem"))
    else:
        (home / "aws-config").write_text(f"[default]\nca_bundle = {home / 'company.pem'}\n")
    if type == "bedrock":
        assert ask("hi").text
    else:
        with pytest.raises(errors.Unreachable, match="not trusted"):
            ask("hi")


def test_the_strict_default_of_newer_pythons_is_not_applied(behind_tls, tmp_path, monkeypatch):
    def strict(usual=ssl.create_default_context):
        context = usual()
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    (tmp_path / "company.pem").write_bytes(behind_tls()[0].public_bytes(PEM))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
    monkeypatch.setattr(ssl, "create_default_context", strict)
    assert ask("hi").text
    set_http_client(httpx.AsyncClient(verify=strict(), trust_env=False))
    with pytest.raises(
        errors.Unreachable, match=r"(?s)not trusted \(Missing Authority Key.*VERIFY_X509_STRICT"
    ):
        ask("hi")


def test_a_client_certificate_is_asked_for_and_then_sent(behind_tls, tmp_path, monkeypatch):
    authority, server_side = behind_tls()
    (tmp_path / "company.pem").write_bytes(authority.public_bytes(PEM))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
    staff = trustme.CA()
    staff.configure_trust(server_side)
    server_side.verify_mode = ssl.CERT_REQUIRED
    with pytest.raises(errors.Unreachable, match=r"(?s)asks for a client certificate.*set_http_client"):
        ask("hi")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(tmp_path / "company.pem")
    staff.issue_cert("ada@company.test").configure_cert(context)
    set_http_client(httpx.AsyncClient(verify=context, trust_env=False), provider="gateway")
    assert ask("hi").text


@pytest.mark.parametrize("transport", ["aiohttp", "httpx"], indirect=True)
def test_https_to_a_plain_server_says_so(connect, transport):
    def answer():
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        connect(base_url=f"https://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(errors.Unreachable, match=r"(?s)not TLS.*http://"):
            ask("hi")


OWN_AIOHTTP = """
import asyncio, sys
import nbprovider.runtime.aiohttp_import
import aiohttp

async def main():
    async with aiohttp.ClientSession() as session:
        try:
            await session.get(sys.argv[1])
        except aiohttp.ClientConnectorCertificateError:
            return "refused"
    return "trusted"

print(asyncio.run(main()))
"""


@pytest.mark.parametrize("outcome", ["trusted", "refused"])
def test_the_users_own_aiohttp_verifies_as_usual_after_our_import_of_it(
    connect, tmp_path, monkeypatch, outcome
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server = connect()
    server.use_tls(context)
    (authority if outcome == "trusted" else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    command = [sys.executable, "-c", OWN_AIOHTTP, f"https://127.0.0.1:{server.port}/v1/models"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == outcome
