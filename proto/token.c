#include "proto/token.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <string.h>

#include "proto/convert.h"

enum { GENERATED_KEY_BYTES = 32 };

struct signer {
    EVP_MAC_CTX *hmac;
    struct master_key key; /* The one that `hmac` is set up for. */
};

int master_key_generate(struct master_key *key, int32_t id)
{
    struct master_key fresh = {.id = id, .len = GENERATED_KEY_BYTES};
    if (RAND_priv_bytes(fresh.bytes, GENERATED_KEY_BYTES) != 1)
        return -EIO;
    *key = fresh;
    return 0;
}

int master_key_set(struct master_key *key, int32_t id, ProtobufCBinaryData bytes)
{
    if (bytes.len == 0 || bytes.len > MASTER_KEY_MAX_BYTES)
        return -EINVAL;
    *key = (struct master_key){.id = id, .len = (uint32_t)bytes.len};
    memcpy(key->bytes, bytes.data, bytes.len);
    return 0;
}

struct signer *signer_new(void)
{
    struct signer *signer = calloc(1, sizeof(*signer));
    EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
    if (signer && algorithm)
        signer->hmac = EVP_MAC_CTX_new(algorithm);
    EVP_MAC_free(algorithm);
    OSSL_PARAM digest[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA1", 0),
                           OSSL_PARAM_END};
    if (signer && signer->hmac && EVP_MAC_CTX_set_params(signer->hmac, digest))
        return signer;
    signer_free(signer);
    return NULL;
}

void signer_free(struct signer *signer)
{
    if (!signer)
        return;
    EVP_MAC_CTX_free(signer->hmac);
    OPENSSL_cleanse(signer, sizeof(*signer));
    free(signer);
}

int token_password(struct signer *signer, const struct master_key *key, ProtobufCBinaryData identifier,
                   uint8_t password[TOKEN_PASSWORD_BYTES])
{
    if (key->len == 0)
        return -ENOKEY;
    bool same = key->len == signer->key.len && memcmp(key->bytes, signer->key.bytes, key->len) == 0;
    signer->key.len = 0;
    size_t len;
    if (!EVP_MAC_init(signer->hmac, same ? NULL : key->bytes, same ? 0 : key->len, NULL) ||
        !EVP_MAC_update(signer->hmac, identifier.data, identifier.len) ||
        !EVP_MAC_final(signer->hmac, password, &len, TOKEN_PASSWORD_BYTES))
        return -EIO;
    signer->key = *key;
    return 0;
}

bool token_is_genuine(struct signer *signer, const struct master_key *key, const Pb__Token *token)
{
    uint8_t expected[TOKEN_PASSWORD_BYTES];
    return token->password.len == sizeof(expected) &&
           token_password(signer, key, token->identifier, expected) == 0 &&
           CRYPTO_memcmp(expected, token->password.data, sizeof(expected)) == 0;
}

Pb__Token *token_make(struct signer *signer, const struct master_key *key, const ProtobufCMessage *identifier,
                      const char *kind, const char *service, struct arena *arena)
{
    Pb__Token *token = wire_new(&pb__token__descriptor, arena);
    if (!token)
        return NULL;
    token->identifier = wire_pack(identifier, arena);
    token->password = (ProtobufCBinaryData){TOKEN_PASSWORD_BYTES, arena_alloc(arena, TOKEN_PASSWORD_BYTES)};
    token->kind = (char *)kind;
    token->service = (char *)service;
    bool made = token->identifier.data && token->password.data &&
                token_password(signer, key, token->identifier, token->password.data) == 0;
    return made ? token : NULL;
}
